//! The sequencer: the program counter, the loops over examples and steps, and the state that the host sees.
//!
//! A *step* is one update of the weights, from a batch of examples. A *run* lasts from the host's start until
//! the chip halts. The *queue* holds the examples in the chip's memory, each in a *slot*. An instruction can
//! *capture* a number from the slot, which loads it into a register here.

use super::{
    fields::{Code, Fields, instruction_type},
    indices::index_type,
    ports::{BYTE, Control, Feedback, KEY, Progress, RATE_SHIFT},
};
use crate::{
    hdl::{BIT, Error, Module, Signal, concat, ports, unsigned},
    isa::{Capture, Core, Field, Opcode, SlotLine, host::control},
};

const ID_BITS: u32 = 16;

ports! {
    parameters(chip: &Core);
    inputs control: Control();
    /// Adds `steps_data` to the steps that are left, even during a run.
    input adds_steps: BIT, if chip.sequencer.adds_steps;
    input instruction: instruction_type(chip);
    /// High while `instruction` is the instruction at `counter`.
    input fetched: BIT;
    /// The compute instruction on offer is accepted in this cycle.
    input accept: BIT;
    /// Some instruction has results still to write.
    input working: BIT;
    /// Some instruction has operands still to read.
    input active: BIT, if chip.overlaps_instructions;
    inputs feedback: Feedback(chip);
    /// The program runs, or its last results are still being written.
    output busy: BIT;
    /// This run is a forward pass that computes only the example's last position.
    output newest: BIT;
    /// The current example's length in tokens, minus 1.
    output last_position: index_type(chip);
    /// The current example's key for the rounding noise.
    output key: KEY;
    /// The learning rate's exponent, as a shift to the right.
    output rate_shift: RATE_SHIFT;
    /// Offers `instruction` as a compute instruction, until `accept` is high.
    output compute: BIT;
    /// The sequencer is done with `instruction`, and `counter` moves on.
    output advance: BIT;
    /// A start runs only one instruction. This is an aid for bring-up.
    input single_steps: BIT, if chip.sequencer.single_steps;
    /// The value that `counter` will have in the next cycle.
    output next_counter: unsigned(chip.counter_bits()), if !chip.sequencer.single_steps;
    outputs progress: Progress(chip.sequencer.saturation_bits);
    output running: BIT;
    /// The program counter.
    output counter: unsigned(chip.counter_bits());
    /// The slot of the queue that holds the current example.
    output slot: unsigned(chip.slot_bits());
}

pub fn sequencer(chip: &Core) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_sequencer", chip.name),
        "The sequencer steps through the program. It offers each compute instruction until the instruction \
         is accepted. It runs the other instructions itself: the check of the chip's ID, and the ends of \
         the forward pass, of an example and of a step. It also holds the numbers that the program captures \
         from each example's slot, and counts the results that saturate.",
    );
    let ports = Ports::declare(&m, chip);
    let Control { control_write, control: command, steps_write, steps_data } = ports.control;
    let fields = Fields::new(chip, ports.instruction, "");
    let adds_steps = ports.adds_steps.unwrap_or(m.low());

    let running = m.register_reset("running", BIT, 0);
    let done = m.register_reset("done", BIT, 0);
    let fault = m.register_reset("fault", BIT, 0);
    let counter_type = unsigned(chip.counter_bits());
    // A chip that can single-step keeps its counter while it is halted. Any other chip clears its counter
    // while halted, so that counter needs no reset.
    let counter = match ports.single_steps {
        Some(_) => m.register_reset("counter", counter_type, 0),
        None => m.register("counter", counter_type),
    };
    let slot = m.register_reset("slot", unsigned(chip.slot_bits()), 0);
    let steps_low = m.register("steps_low", BYTE);
    let steps_high = m.register("steps_high", BYTE);
    let steps = m.wire("steps", concat(&[steps_high, steps_low]));

    // The host's commands.
    let busy = ports.busy.drive(running | ports.working);
    let wants_start = command.field("control_start", control::START, 1);
    let wants_forward_only = command.field("control_forward_only", control::FORWARD_ONLY, 1);
    let wants_rewind = command.field("control_rewind", control::REWIND, 1);
    let wants_newest = wants_forward_only & command.field("control_newest", control::NEWEST, 1);
    let start = m.wire("start", control_write & wants_start & !busy);
    let forward_only = m.delay_when("forward_only", start, wants_forward_only);
    let newest = ports.newest.drive(m.delay_when("newest", start, wants_newest));

    let ends_step = capture_example(chip, ports);

    // What the current instruction does.
    let current = m.wire("current", running & ports.fetched);
    let is = |opcode: Opcode| fields.is(Field::Opcode, opcode);
    let immediate = fields.get(Field::Immediate);
    ports.compute.drive(current & is(Opcode::Compute));
    let is_own_program =
        m.wire("is_own_program", is(Opcode::CheckId) & immediate.resize(ID_BITS).is("chip_id", chip.id()));
    let may_skip = m.wire("may_skip", is(Opcode::SkipPrologue));
    m.comment(
        "This control instruction neither halts nor ends the example, so it need not wait for the pipeline.",
    );
    let passes = m.wire(
        "passes",
        is_own_program
            | may_skip
            | (is(Opcode::EndForward) & !forward_only)
            | (is(Opcode::EndExample) & ends_step),
    );
    let last_event = if ports.active.is_some() { "operand has been read" } else { "result has been written" };
    m.comment(format!(
        "Every other control instruction leaves the example, by a jump or a halt. It first waits until the \
         example's last {last_event}."
    ));
    let unfinished = ports.active.unwrap_or(ports.working);
    let leaves = m.wire("leaves", current & !is(Opcode::Compute) & !passes & !unfinished);
    let step_ends = m.wire("step_ends", leaves & is(Opcode::EndStep));
    let jumps = m.wire("jumps", step_ends | (leaves & is(Opcode::EndExample)));
    let halts = m.wire("halts", leaves & (!jumps | (step_ends & steps.eq(1) & !adds_steps)));

    // The program counter.
    let goes_on = m.wire("goes_on", ports.accept | (current & passes));
    ports.advance.drive(goes_on | jumps);
    let takes_target = jumps | (current & may_skip & newest);
    let moved = takes_target.mux(immediate.resize(counter.bits()), goes_on.mux(counter + 1, counter));
    let mut pauses = m.low();
    if let Some(single_steps) = ports.single_steps {
        counter.next((start & (wants_rewind | !single_steps)).mux(0, moved));
        m.comment(
            "A single step has ended. `counter` keeps its value while the chip is halted, for the host to \
             read.",
        );
        pauses = m.wire("pauses", single_steps & running & (goes_on | jumps));
    }
    if let Some(next_counter) = ports.next_counter {
        counter.next(next_counter.drive(busy.mux(moved, 0)));
    }

    // The queue's slot, and the steps that are left.
    slot.set_when(jumps, slot + 1);
    slot.set_when(control_write & wants_rewind & !busy, 0);
    let steps_left = match ports.adds_steps {
        Some(adds_steps) => steps + adds_steps.mux(steps_data, 0) - step_ends.resize(steps.bits()),
        None => steps - 1,
    };
    let steps_left = m.wire("steps_left", steps_left);
    for (byte, register) in [(0, steps_low), (1, steps_high)] {
        register.set_when(step_ends | adds_steps, steps_left.slice(8 * byte, 8));
        register.set_when(steps_write.bit(byte), steps_data.slice(8 * byte, 8));
    }

    // The end of a run.
    let mark = ports.feedback.captured.field("mark_at", SlotLine::MARK_AT, SlotLine::MARK_BITS);
    let captures_control = Capture::Control.is_in(ports.feedback.capture_register);
    m.comment(
        "The host writes MARK into each slot that it fills. A slot without MARK ends the run with a fault.",
    );
    let breaks = m.wire("slot_is_blank", running & captures_control & !mark.is("mark", SlotLine::MARK));
    running.set_when(halts | pauses | breaks | (control_write & !wants_start), 0);
    running.set_when(start, 1);
    done.set_when(control_write, 0);
    done.set_when(halts | pauses | breaks, 1);
    fault.set_when(control_write, 0);
    fault.set_when(breaks | (halts & !jumps & !is(Opcode::EndForward)), 1);

    let saturations = count_saturations(chip, ports.feedback.saturated, start);
    m.comment(
        "A host that sees `done` may use the memory at once. So the status hides `done` until the chip has \
         finished its last access.",
    );
    let status = m.wire("status", concat(&[fault, done & !busy, busy]));
    ports.progress.drive(Progress { status, steps, saturations });
    ports.running.drive(running);
    ports.counter.drive(counter);
    ports.slot.drive(slot);
    ports.finish()
}

/// The registers that the program loads from the example's slot. Returns whether the example is its step's
/// last.
fn capture_example<'m>(chip: &Core, ports: Ports<'m>) -> Signal<'m> {
    let Feedback { capture_register, captured, .. } = ports.feedback;
    let m = captured.module();
    let capture =
        |name: &str, register: Capture, value| m.delay_when(name, register.is_in(capture_register), value);
    ports.last_position.drive(capture(
        "last_position",
        Capture::LastPosition,
        captured.resize(chip.index_bits()),
    ));
    ports.key.drive(capture("key", Capture::Key, captured));
    ports.rate_shift.drive(capture("rate_shift", Capture::Control, captured.resize(RATE_SHIFT.bits())));
    m.comment("The current example is the last of its step.");
    capture("ends_step", Capture::Control, captured.field("ends_step_at", SlotLine::ENDS_STEP_BIT, 1))
}

/// A register that adds up `saturated`, stops at its largest value, and is cleared by `start`.
fn count_saturations<'m>(chip: &Core, saturated: Signal<'m>, start: Signal<'m>) -> Signal<'m> {
    let m = start.module();
    let bits = chip.sequencer.saturation_bits;
    let saturations = m.register("saturations", unsigned(bits));
    m.comment("A carry into the top bit of this sum holds `saturations` at its largest value.");
    let count = m.wire("count", saturations.resize(bits + 1) + saturated.resize(bits + 1));
    saturations.next(count.resize(bits) | count.msb().repeat(bits));
    saturations.set_when(start, 0);
    saturations
}
