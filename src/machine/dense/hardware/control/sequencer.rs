//! The sequencer starts and ends a run, carries out the control instructions, and holds what the host can read.

use super::{
    super::{
        Blueprint,
        bus::{
            ADDRESS, BusState, GRANULE_BITS, GRANULE_BYTES, GRANULE_NUMBER, Granules, MemorySpan, Payload,
            READ_TAG_BITS, ReadBeat, address_of, address_sum, longest_burst,
        },
        parts::{
            bits::index_of,
            counters::{pulse, saturating_sum},
            fields::{field, is_variant, named},
            gearbox::gathered,
        },
    },
    COUNTER, CurrentExample, HEADER_NUMBER, INSTRUCTION,
    coordinator::{ControlPhase, Guidance},
};
use crate::{
    chip::{
        bus_ports::AXI_ADDRESS,
        ports::{BUS_WORD, Control, Progress},
    },
    hdl::{BIT, Error, Signal, concat, ports, unsigned},
    isa::{
        dense::{
            DenseCore, Opcode, RunMode, SlotHeader,
            fields::{control as flow, header},
        },
        host::{STEP_BITS, control},
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum SequencerState {
    Idle,
    /// The dispatcher hands instructions to the units.
    Running,
    /// A control instruction waits for all earlier instructions.
    Draining,
    /// These two work out the slot's address.
    Shifting,
    Placing,
    /// These three read the slot's header.
    Asking,
    Awaiting,
    Checking,
    /// The control instruction leaves the dispatcher.
    Leaving,
    /// The run is over, and the open bursts are being completed.
    Stopping,
}

ports! {
    parameters(core: &DenseCore, has_peers: bool);
    inputs control: Control();
    input adds_steps: BIT;
    input base: AXI_ADDRESS;
    input limit: AXI_ADDRESS;
    outputs progress: Progress(BUS_WORD.bits());
    output bus_error: AXI_ADDRESS;
    /// No run is under way. It resets the rest of the core.
    output is_idle: BIT;
    outputs span: MemorySpan(), prefix "span_";
    inputs reads: BusState(), prefix "read_";
    inputs writes: BusState(), prefix "write_";
    input instruction: INSTRUCTION;
    input has_control: BIT;
    input is_damaged: BIT;
    input is_drained: BIT;
    output ends_control: BIT;
    inputs guidance: Guidance(), prefix "coordinator_", if has_peers;
    outputs phase: ControlPhase(), prefix "coordinator_", if has_peers;
    /// The fetcher goes to `target`. That does not wait for the units, so the two waits overlap.
    output jumps: BIT;
    output target: COUNTER;
    outputs header: Granules(longest_burst(core), READ_TAG_BITS), prefix "header_";
    input takes_header: BIT;
    inputs beat: ReadBeat(core), prefix "beat_";
    outputs example: CurrentExample();
    output length: HEADER_NUMBER;
    output key: HEADER_NUMBER;
    /// How many results saturate in this cycle.
    input saturated: index_of(core.lanes + 1);
}

pub fn sequencer(plan: Blueprint) -> Result<Unit, Error> {
    use SequencerState::*;
    let m = plan.module(
        "sequencer",
        "Starts and ends a run, and carries out the control instructions. However a run ends, no further burst \
         starts, the open ones are completed, and only then does the host see that the chip is no longer busy.",
    );
    let ports = Ports::declare(&m, plan.core, plan.has_peers());
    let Ports { instruction, guidance, reads, writes, beat, .. } = ports;
    [beat.first_scale, beat.is_error].into_iter().for_each(|input| m.leave_unread(input));
    let states = [Idle, Running, Draining, Shifting, Placing, Asking, Awaiting, Checking, Leaving, Stopping];
    let state = m.state_machine("state", &states);
    let is_idle = m.register_reset("is_idle", BIT, 1);
    is_idle.next(state.is(Idle));
    m.comment("The next run cannot start until the units have been reset.");
    let busy = m.wire("busy", !state.is(Idle) | !is_idle);
    let any_busy = guidance.map_or(busy, |guidance| guidance.any_busy);

    let control_write = pulse("has_command", ports.control.control_write);
    let command = m.delay("command", ports.control.control);
    let wants_start = command.field("control_start", control::START, 1);
    let starts = m.wire("starts", control_write & wants_start & !any_busy);
    let is_halted = m.wire("is_halted", control_write & !wants_start);
    let mode_code = |mode: RunMode| m.constant(unsigned(flow::MODE.bits), mode as i128);
    let forward_mode = command
        .field("control_newest", control::NEWEST, 1)
        .mux(mode_code(RunMode::Newest), mode_code(RunMode::Forward));
    let is_forward = command.field("control_forward_only", control::FORWARD_ONLY, 1);
    let run_mode = m.delay_when("run_mode", starts, is_forward.mux(forward_mode, mode_code(RunMode::Train)));

    let arrives = m.wire("header_arrives", beat.brings(Payload::Header));
    let numbers = gathered("header_granule", arrives, beat.data, GRANULE_BITS).parts(HEADER_NUMBER);
    let kept = [("length", numbers[0]), ("key", numbers[1]), ("ends_step", numbers[2].bit(0))];
    let [length, key, ends_step] = kept.map(|(name, value)| {
        let register = m.register_reset(name, value.ty(), 0);
        register.set_when(state.is(Checking), value);
        register
    });
    ports.length.drive(length);
    ports.key.drive(key);
    let is_length_allowed = numbers[0].any() & numbers[0].le(named("slot_", instruction, flow::CONTEXT));
    let is_filled = m.wire("is_filled", numbers[3].is("mark", SlotHeader::MARK) & is_length_allowed);

    let opcode = named("", instruction, header::OPCODE);
    let is = |wanted: Opcode| is_variant!(opcode, "opcode", wanted);
    let leaves_example =
        m.wire("leaves_example", is(Opcode::EndStep) | (is(Opcode::EndExample) & !ends_step));
    let is_taken = leaves_example | (is(Opcode::Jump) & named("jump_", instruction, flow::MODE).eq(run_mode));
    let is_taken = guidance.map_or(is_taken, |guidance| is_taken | guidance.jumps);
    ports.jumps.drive(pulse("jumps", state.is(Running) & ports.has_control & is_taken));
    ports.target.drive(named("jump_", instruction, flow::TARGET));
    let is_drained = guidance.map_or(ports.is_drained, |guidance| ports.is_drained | guidance.skips_draining);
    let is_ready = state.is(Draining) & is_drained;
    let acts = m.wire("acts", guidance.map_or(is_ready, |guidance| is_ready & !guidance.holds));
    let has_ended_step = pulse("has_ended_step", acts & is(Opcode::EndStep));
    let (steps, is_last_step) = count_steps(ports, has_ended_step);
    let halts = m.wire("halts", (acts & is(Opcode::Halt)) | is_last_step);

    let slot = m.register_reset("slot", GRANULE_NUMBER, 0);
    slot.set_when(pulse("has_left_example", acts & leaves_example), slot + 1);
    slot.set_when(control_write & command.field("control_rewind", control::REWIND, 1) & !any_busy, 0);
    let slot_mask =
        !(!m.constant(slot.ty(), 0) << m.wire("log2_slots", field(instruction, flow::QUEUE_BITS)));
    let in_queue = m.delay_when("slot_in_queue", state.is(Draining), slot & slot_mask);
    let offset =
        in_queue.resize(AXI_ADDRESS.bits()) << m.wire("log2_slot_bytes", field(instruction, flow::SLOT_BITS));
    let offset = m.delay_when("slot_offset", state.is(Shifting), offset);
    let slot_address = m.register_reset("slot_address", ADDRESS, 0);
    let queue = address_of(named("", instruction, flow::QUEUE));
    slot_address.set_when(state.is(Placing), address_sum("slot_sum", queue, address_of(offset)));
    ports.example.drive(CurrentExample { slot_address, last_position: m.delay("last_position", length - 1) });
    ports.header.drive(Granules {
        valid: pulse("header_valid", state.is(Asking) & !ports.takes_header),
        address: slot_address,
        last: m.constant(index_of(longest_burst(plan.core)), 0),
        tag: Payload::Header.tag(&m),
    });

    m.comment("A damaged instruction that follows the run's last is no fault.");
    let is_damaged = m.wire("reaches_damage", state.is(Running) & ports.is_damaged);
    let is_blank = m.wire("is_blank", state.is(Checking) & !is_filled);
    let has_fault = is_damaged | is_blank | reads.fails | writes.fails;
    m.drive_optional(
        ports.phase,
        guidance.map(|_| ControlPhase { is_ready, acts, fails: !state.is(Idle) & has_fault }),
    );
    let any_fault = guidance.map_or(has_fault, |guidance| has_fault | guidance.any_fails);
    let fails = pulse("fails", !state.is(Idle) & any_fault);
    let stops = m.wire("stops", fails | halts | is_halted);
    let is_quiet = m.wire("is_quiet", reads.is_quiet & writes.is_quiet);
    let is_closed = pulse("span_is_closed", state.is(Stopping) | fails);
    let has_stopped = pulse("has_stopped", state.is(Stopping) & is_closed & is_quiet);
    state.transitions(|from| {
        let exits = match from {
            Idle => return vec![(starts, Running)],
            Stopping => return vec![(has_stopped, Idle)],
            Running => vec![(ports.has_control, Draining)],
            Draining => vec![(acts & is(Opcode::BeginExample), Shifting), (acts, Leaving)],
            Shifting => vec![(m.high(), Placing)],
            Placing => vec![(m.high(), Asking)],
            Asking => vec![(ports.takes_header, Awaiting)],
            Awaiting => vec![(arrives & beat.is_last, Checking)],
            Checking => vec![(m.high(), Leaving)],
            Leaving => vec![(m.high(), Running)],
        };
        [vec![(stops, Stopping)], exits].concat()
    });
    ports.ends_control.drive(state.is(Leaving) & !is_last_step);
    ports.is_idle.drive(is_idle);
    ports.span.drive(MemorySpan { base: granule_of(ports.base), limit: reachable(ports), is_closed });

    let done = m.register_reset("done", BIT, 0);
    let fault = m.register_reset("fault", BIT, 0);
    let clears_status = m.wire("clears_status", starts | is_halted);
    done.set_when(halts | fails, 1);
    fault.set_when(fails, 1);
    done.set_when(clears_status, 0);
    fault.set_when(clears_status, 0);
    ports.progress.drive(Progress {
        status: concat(&[fault, done & !busy & !control_write, busy]),
        steps,
        saturations: count_saturations(ports.saturated, starts, !is_idle),
    });
    ports.bus_error.drive(first_error(ports, starts, !is_idle));
    ports.finish()
}

fn granule_of(byte: Signal<'_>) -> Signal<'_> {
    address_of(byte).resize(GRANULE_NUMBER.bits())
}

/// The granules that the core may reach. They end with the bus's addresses, so that no address wraps around.
fn reachable(ports: Ports<'_>) -> Signal<'_> {
    let m = ports.base.module();
    let wraps = m.delay(
        "memory_wraps",
        address_sum("memory_end", address_of(ports.base), address_of(ports.limit)).msb(),
    );
    m.delay("span_limit", wraps.mux(-granule_of(ports.base), granule_of(ports.limit)))
}

/// The steps that are left, and whether the step that has ended is the run's last.
fn count_steps<'m>(ports: Ports<'m>, has_ended_step: Signal<'m>) -> (Signal<'m>, Signal<'m>) {
    let m = has_ended_step.module();
    let steps = m.register_reset("steps", unsigned(STEP_BITS), 0);
    let data = m.delay("steps_operand", ports.control.steps_data);
    let adds = pulse("is_adding_steps", ports.adds_steps);
    let fewer = m.wire("steps_left", steps - has_ended_step.resize(STEP_BITS));
    steps.next(fewer + adds.mux(data, 0));
    steps.set_when(pulse("is_setting_steps", ports.control.steps_write.any()), data);
    (steps, m.wire("is_last_step", has_ended_step & steps.eq(1) & !adds))
}

/// A register that adds up `saturated` during a run, and stops at its largest value.
fn count_saturations<'m>(saturated: Signal<'m>, starts: Signal<'m>, is_running: Signal<'m>) -> Signal<'m> {
    let m = starts.module();
    let saturations = m.register_reset("saturations", BUS_WORD, 0);
    saturations.set_when(is_running, saturating_sum("count", saturations, saturated));
    saturations.set_when(starts, 0);
    saturations
}

/// The address of the run's first burst that got an error response, with bit 0 set.
fn first_error<'m>(ports: Ports<'m>, starts: Signal<'m>, is_running: Signal<'m>) -> Signal<'m> {
    let m = starts.module();
    let Ports { reads, writes, .. } = ports;
    let error = m.register_reset("bus_error", AXI_ADDRESS, 0);
    let granule = reads.has_error.mux(reads.error_granule, writes.error_granule);
    let is_first =
        m.wire("is_first_error", is_running & (reads.has_error | writes.has_error) & !error.bit(0));
    error.set_when(is_first, concat(&[granule, m.constant(unsigned(GRANULE_BYTES.ilog2()), 1)]));
    error.set_when(starts, 0);
    error
}
