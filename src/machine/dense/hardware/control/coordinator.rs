//! The coordinator carries out the instructions of `isa/dense/coordination.rs` for the sequencer. Only a core that has
//! *peers*, which are the chip's other cores, has one.

use super::{
    super::{
        Blueprint,
        bus::{GRANULE_BYTES, GRANULE_NUMBER},
        parts::{
            bits::index_of,
            counters::{WrappingCounter, pulse},
            fields::{field, is_variant, named},
        },
    },
    COUNTER, INSTRUCTION,
};
use crate::{
    hdl::{BIT, Error, Signal, bundle, concat, ports, unsigned},
    isa::dense::{
        Opcode,
        fields::{coordination, header, shared_transfer, transfer},
    },
};

bundle! {
    /// What a core hears of the chip's other cores.
    Peers(cores: usize) {
        /// This core's own number, which is constant.
        number: index_of(cores);
        all_at_barrier: BIT;
        any_fails: BIT;
        any_busy: BIT;
        /// The previous core has finished a store.
        previous_has_stored: BIT;
    }
}

bundle! {
    /// What a core tells the others.
    PeerReport() {
        is_at_barrier: BIT;
        /// This core has met a fault, so all must stop.
        fails: BIT;
    }
}

bundle! {
    /// What the coordinator tells the sequencer about the current control instruction.
    Guidance() {
        jumps: BIT;
        /// It need not wait for the earlier instructions.
        skips_draining: BIT;
        /// It must wait for another core.
        holds: BIT;
        /// These two are the core's inputs of the same names.
        any_fails: BIT;
        any_busy: BIT;
    }
}

bundle! {
    /// What the sequencer tells the coordinator.
    ControlPhase() {
        /// The current control instruction waits for nothing in this core.
        is_ready: BIT;
        /// It takes effect in this cycle.
        acts: BIT;
        /// The core has met a fault of its own.
        fails: BIT;
    }
}

ports! {
    parameters(cores: usize);
    inputs peers: Peers(cores), prefix "peers_";
    outputs report: PeerReport(), prefix "peers_";
    inputs phase: ControlPhase(), prefix "control_";
    outputs guidance: Guidance(), prefix "control_";
    input instruction: INSTRUCTION;
    /// `instruction` as a load or a store of this core, from the cycle after it arrives.
    output own_transfer: INSTRUCTION;
}

pub fn coordinator(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "coordinator",
        "Lets this core share a training step with the others: it counts whose turn an example is, waits at barriers \
         and for the previous core's stores, and moves spilled tiles to this core's own bytes.",
    );
    let ports = Ports::declare(&m, plan.cores);
    let Ports { peers, phase, instruction, .. } = ports;
    let opcode = named("", instruction, header::OPCODE);
    let is = |wanted: Opcode| is_variant!(opcode, "opcode", wanted);
    m.comment("An instruction stays for two cycles after it has acted.");
    let has_acted = pulse("has_acted", phase.acts);

    let meets = m.delay("meets", is(Opcode::Barrier) | is(Opcode::EndStep));
    let has_met = m.wire("has_met", has_acted & meets);
    let has_ended_example = m.wire("has_ended_example", has_acted & is(Opcode::EndExample));
    let turn = WrappingCounter::new(&m, "turn", plan.cores);
    turn.step_when(has_ended_example);
    turn.clear_when(has_met);
    let is_first_example = m.register_reset("is_first_example", BIT, 1);
    is_first_example.set_when(has_ended_example, 0);
    is_first_example.set_when(has_met, 1);

    m.comment(
        "The previous core's stores that this one has not awaited yet. It is less than two examples ahead.",
    );
    let lead = m.register_reset("lead", unsigned(COUNTER.bits() + 1), 0);
    let stores = named("awaited_", instruction, coordination::STORES).resize(lead.bits());
    let is_await = m.delay("is_await", is(Opcode::AwaitStores));
    let awaits = m.wire("awaits", is_await & !is_first_example);
    lead.next(lead + peers.previous_has_stored.resize(lead.bits()) - (has_acted & awaits).mux(stores, 0));
    lead.set_when(has_met, 0);
    let has_lead = m.delay("has_lead", stores.le(lead));

    let core = named("jump_", instruction, coordination::CORE);
    let is_other_core = is(Opcode::JumpUnlessCore) & !core.eq(peers.number.resize(core.bits()));
    let is_other_turn = is(Opcode::JumpUnlessTurn) & !turn.value.eq(peers.number);
    ports.guidance.drive(Guidance {
        jumps: m.delay("jumps", is_other_core | is_other_turn),
        skips_draining: is_await,
        holds: (meets & !peers.all_at_barrier) | (awaits & !has_lead),
        any_fails: peers.any_fails,
        any_busy: peers.any_busy,
    });
    ports.report.drive(PeerReport {
        is_at_barrier: pulse("is_at_barrier", phase.is_ready & meets),
        fails: phase.fails,
    });
    ports.own_transfer.drive(with_own_spill(instruction, has_acted & is(Opcode::MoveSpill)));
    ports.finish()
}

/// Adds the offset of the last `MoveSpill` to the address of a transfer that is a spill.
fn with_own_spill<'m>(instruction: Signal<'m>, takes_offset: Signal<'m>) -> Signal<'m> {
    let m = instruction.module();
    let within_granule = GRANULE_BYTES.ilog2();
    let granule = |byte: Signal<'m>| byte.slice(within_granule, GRANULE_NUMBER.bits());
    let offset = m.register_reset("spill_offset", GRANULE_NUMBER, 0);
    offset.set_when(takes_offset, granule(field(instruction, coordination::OFFSET)));
    let added = named("", instruction, shared_transfer::IS_SPILL).mux(offset, 0);
    let own_granule = m.delay("own_granule", granule(field(instruction, transfer::ADDRESS)) + added);
    let end = transfer::ADDRESS.low + transfer::ADDRESS.bits;
    concat(&[
        instruction.slice(end, instruction.bits() - end),
        own_granule,
        instruction.resize(transfer::ADDRESS.low + within_granule),
    ])
}
