//! The sequencer: the program counter, the loops over examples and steps, and the state that the host sees.

use super::{
    fields::{Code, Fields},
    indices::index_type,
    ports::{Control, Feedback, Progress, RATE_SHIFT},
};
use crate::{
    hdl::{BIT, Bundle, Definition, Error, Module, concat, unsigned},
    isa::{Capture, Core, Field, Opcode, SlotLine, host::control},
};

pub fn sequencer(chip: &Core) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_sequencer", chip.name),
        "Steps through the program. It offers each compute instruction until it is accepted, and runs the\n\
         others itself: the check of the ID, and the ends of the forward pass, an example and a step.\n\
         It holds the numbers that the program captures from each example, and counts saturations.",
    );
    let Control { control_write, control: command, steps_write, steps_data } = Control::inputs(&m, "");
    m.comment("Add `steps_data` to the steps.");
    let adds_steps = m.input("adds_steps", BIT) & chip.sequencer.adds_steps;
    let fields = Fields::input(&m, chip);
    m.comment("`instruction` is the one at `counter`.");
    let fetched = m.input("fetched", BIT);
    let accept = m.input("accept", BIT);
    m.comment("Some instruction has results still to write.");
    let working = m.input("working", BIT);
    m.comment("Some instruction has operands still to read.");
    let active = m.input("active", BIT);
    let Feedback { capture_register, captured, saturated } = Feedback::inputs(&m, "", chip);

    let [running, done, fault] = ["running", "done", "fault"].map(|name| m.register_reset(name, BIT, 0));
    let counter_type = unsigned(chip.counter_bits());
    let counter = if chip.sequencer.single_steps {
        m.register_reset("counter", counter_type, 0)
    } else {
        m.register("counter", counter_type)
    };
    let slot = m.register_reset("slot", unsigned(chip.slot_bits()), 0);
    let steps_bytes = ["steps_low", "steps_high"].map(|name| m.register(name, unsigned(8)));
    let steps = m.wire("steps", concat(&[steps_bytes[1], steps_bytes[0]]));

    let busy = m.output("busy", running | working);
    let [starts, wants_forward_only, rewinds] = [
        ("control_start", control::START),
        ("control_forward_only", control::FORWARD_ONLY),
        ("control_rewind", control::REWIND),
    ]
    .map(|(name, bit)| command.field(name, bit, 1));
    let start = m.wire("start", control_write & starts & !busy);
    let forward_only = m.delay_when("forward_only", start, wants_forward_only);

    let wants_newest = wants_forward_only & command.field("control_newest", control::NEWEST, 1);
    let newest = match chip.sequencer.keeps_keys {
        true => m.output("newest", m.delay_when("newest", start, wants_newest)),
        false => m.constant(BIT, 0),
    };

    let captures = |register: Capture| register.is_in(capture_register);
    let last_position = captured.resize(index_type(chip).bits());
    m.output("last_position", m.delay_when("last_position", captures(Capture::LastPosition), last_position));
    m.output("key", m.delay_when("key", captures(Capture::Key), captured));
    m.output(
        "rate_shift",
        m.delay_when("rate_shift", captures(Capture::Control), captured.resize(RATE_SHIFT.bits())),
    );
    let ends_step = m.delay_when(
        "ends_step",
        captures(Capture::Control),
        captured.field("ends_step_at", SlotLine::ENDS_STEP_BIT, 1),
    );

    let current = m.wire("current", running & fetched);
    let is = |opcode: Opcode| fields.is(Field::Opcode, opcode);
    let immediate = fields.get(Field::Immediate);
    m.output("compute", current & is(Opcode::Compute));
    let is_own_program =
        m.wire("is_own_program", is(Opcode::CheckId) & immediate.resize(16).is("chip_id", chip.id()));
    let may_skip =
        if chip.sequencer.keeps_keys { m.wire("may_skip", is(Opcode::SkipPrologue)) } else { newest };
    let passes = m.wire(
        "passes",
        is_own_program
            | may_skip
            | (is(Opcode::EndForward) & !forward_only)
            | (is(Opcode::EndExample) & ends_step),
    );
    let (unfinished, until) = match chip.overlaps_instructions {
        true => (active, "operand is read"),
        false => (working, "result is written"),
    };
    m.comment(format!("Whatever leaves the example waits until its last {until}."));
    let leaves = m.wire("leaves", current & !is(Opcode::Compute) & !passes & !unfinished);
    let step_ends = m.wire("step_ends", leaves & is(Opcode::EndStep));
    let jumps = m.wire("jumps", step_ends | (leaves & is(Opcode::EndExample)));
    let halts = m.wire("halts", leaves & (!jumps | (step_ends & steps.eq(1) & !adds_steps)));

    let goes_on = m.wire("goes_on", accept | (current & passes));
    m.output("advance", goes_on | jumps);
    let moved = (jumps | (current & may_skip & newest))
        .mux(immediate.resize(counter.bits()), goes_on.mux(counter + 1, counter));
    let mut pauses = m.constant(BIT, 0);
    if chip.sequencer.single_steps {
        let single_steps = m.input("single_steps", BIT);
        m.comment("It stays where the chip halted, for the host to see.");
        counter.next((start & (rewinds | !single_steps)).mux(0, moved));
        pauses = m.wire("pauses", single_steps & running & (goes_on | jumps));
    } else {
        counter.next(m.output("next_counter", busy.mux(moved, 0)));
    }

    slot.set_when(jumps, slot + 1);
    slot.set_when(control_write & rewinds & !busy, 0);
    let steps_left = match chip.sequencer.adds_steps {
        true => steps + adds_steps.mux(steps_data, 0) - step_ends.resize(steps.bits()),
        false => steps - 1,
    };
    let steps_left = m.wire("steps_left", steps_left);
    for (byte, register) in (0..).zip(steps_bytes) {
        register.set_when(step_ends | adds_steps, steps_left.slice(8 * byte, 8));
        register.set_when(steps_write.bit(byte), steps_data.slice(8 * byte, 8));
    }
    let mark = captured.field("mark_at", SlotLine::MARK_AT, SlotLine::MARK_BITS);
    let mut breaks =
        m.wire("slot_is_blank", running & captures(Capture::Control) & !mark.is("mark", SlotLine::MARK));
    if chip.sequencer.signals_jumps {
        m.output("jumps", jumps);
    }
    if chip.sequencer.takes_faults {
        breaks = m.wire("breaks", breaks | m.input("bus_fails", BIT));
    }
    if chip.sequencer.signals_jumps {
        m.output("start", start);
    }
    running.set_when(halts | pauses | breaks | (control_write & !starts), 0);
    running.set_when(start, 1);
    done.set_when(control_write, 0);
    done.set_when(halts | pauses | breaks, 1);
    fault.set_when(control_write, 0);
    fault.set_when(breaks | (halts & !jumps & !is(Opcode::EndForward)), 1);

    let saturations = m.register("saturations", unsigned(chip.sequencer.saturation_bits));
    let count = m
        .wire("count", saturations.resize(saturations.bits() + 1) + saturated.resize(saturations.bits() + 1));
    saturations.next(count.resize(saturations.bits()) | count.msb().repeat(saturations.bits()));
    saturations.set_when(start, 0);

    m.comment(
        "A host that sees `done` may use the memory at once, so it waits for a fetch that is under way.",
    );
    let status = m.wire("status", concat(&[fault, done & !busy, busy]));
    Progress { status, steps, saturations }.output(&m, "");
    for (name, register) in [("running", running), ("counter", counter), ("slot", slot)] {
        m.output(name, register);
    }
    m.finish_lean()
}
