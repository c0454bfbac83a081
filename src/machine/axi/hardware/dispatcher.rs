//! Passes each instruction to the walker or to a queue of transfers, once the work that it depends on has
//! finished.
//!
//! The *walker* runs the loops of an arithmetic instruction. A *transfer* is a load into the scratchpad,
//! which is the chip's own RAM, or a store from it to the system's memory. The *reader* and the *writer* are
//! the units that perform loads and stores on the bus.

use super::{
    bursts::{address_type, transfer_type},
    fifo::{self, fifo, pack},
};
use crate::{
    chip::{
        bus_ports::AXI_ADDRESS,
        fields::{Fields, instruction_type},
        indices::index_type,
        ports::KEY,
    },
    hdl::{BIT, Error, Module, Signal, ports, unsigned},
    isa::{Chip, Field, Loop, Port, SLOT_LINES, Transfer},
    machine::on_chip::IN_FLIGHT,
};

/// How many transfers can wait in the queue of each direction.
pub const QUEUED: usize = 16;
/// An instruction retires this many cycles before a transfer can read its result or use what it has captured.
pub const SETTLING: u64 = 2;
/// The width of the counters of transfers, which wrap. A waiting load compares two counts of stores, and far
/// fewer stores than half of this range can finish while it waits.
const COUNT_BITS: u32 = 10;

ports! {
    parameters(chip: &Chip);
    /// The sequencer offers `instruction` while `compute` is high. It may be arithmetic or a transfer.
    input instruction: instruction_type(chip);
    input compute: BIT;
    input walker_accepts: BIT;
    /// How many arithmetic instructions have results still to write.
    input unwritten: IN_FLIGHT;
    /// The reader or the writer has asked the bus for all of `load` or of `store`.
    input takes_load: BIT;
    input takes_store: BIT;
    /// A load or a store has finished.
    input loaded: BIT;
    input stored: BIT;
    /// Offers `instruction` to the walker.
    output may_compute: BIT;
    /// The address at which the chip's part of the system's memory starts.
    input base: AXI_ADDRESS;
    input slot: unsigned(chip.slot_bits());
    /// The sequencer's key register. For a load of a row of an embedding table, it holds the token.
    input key: KEY;
    input last_position: index_type(chip);
    /// The next load may start. `load` describes it.
    output has_load: BIT;
    output load: transfer_type(chip);
    output has_store: BIT;
    output store: transfer_type(chip);
    /// The walker or a queue takes `instruction` in this cycle.
    output accept: BIT;
    /// Some transfer is unfinished.
    output moving: BIT;
    /// A run starts, which clears `bus_error`.
    input start: BIT;
    /// The bus has answered an access to `read_address` or `write_address` with an error.
    input read_fails: BIT;
    input write_fails: BIT;
    input read_address: AXI_ADDRESS;
    input write_address: AXI_ADDRESS;
    output bus_fails: BIT;
    /// The address of this run's first error, with bit 0 set. It is zero if there was none.
    output bus_error: AXI_ADDRESS;
}

pub fn dispatcher(chip: &Chip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_dispatcher", chip.name),
        "Keeps arithmetic, loads and stores in order where they depend on each other. Each instruction says \
         how many earlier loads, stores and arithmetic instructions may still be unfinished when it starts. \
         Arithmetic waits here for loads and stores. A transfer waits here for arithmetic and loads, and \
         then enters its queue. A load waits for its stores at the head of that queue.",
    );
    let ports = Ports::declare(&m, chip);
    let compute = ports.compute;
    let fields = Fields::new(chip, ports.instruction, "offered_");
    let is_load = m.wire("is_load", fields.is(Field::Transfer, Transfer::Load));
    let is_store = m.wire("is_store", fields.is(Field::Transfer, Transfer::Store));

    // Arithmetic.
    let queues_load = m.declare("queues_load", BIT);
    let queues_store = m.declare("queues_store", BIT);
    let counter = |name: &str, counts| {
        let count = m.register_reset(name, unsigned(COUNT_BITS), 0);
        count.set_when(counts, count + 1);
        count
    };
    let open_loads = m
        .wire("unfinished_loads", counter("loads_queued", queues_load) - counter("loads_done", ports.loaded));
    let stores_queued = counter("stores_queued", queues_store);
    let stores_done = counter("stores_done", ports.stored);
    let open_stores = m.wire("unfinished_stores", stores_queued - stores_done);
    let most_loads = fields.get(Field::OpenLoads).resize(COUNT_BITS);
    let most_stores = fields.get(Field::OpenStores).resize(COUNT_BITS);
    m.comment("The loads that the instruction depends on have finished.");
    let has_loads = m.wire("has_loads", open_loads.le(most_loads));
    ports.may_compute.drive(compute & !is_load & !is_store & has_loads & open_stores.le(most_stores));

    // The queues. A load carries the count of finished stores at which it may start.
    let transfer = m.wire("described", describe(chip, ports, &fields));
    let loads = fifo(chip, "load", QUEUED, transfer.bits() + COUNT_BITS)?.place(&m, "loads");
    let stores = fifo(chip, "store", QUEUED, transfer.bits())?.place(&m, "stores");
    let load = pack(&[transfer, stores_queued - most_stores]);
    loads.connect(fifo::Inputs { push: queues_load, pop: ports.takes_load, word: load });
    stores.connect(fifo::Inputs { push: queues_store, pop: ports.takes_store, word: transfer });
    m.comment("This is negative while a store that the next load depends on is unfinished.");
    let stores_to_spare =
        m.wire("stores_to_spare", stores_done - loads.head.slice(transfer.bits(), COUNT_BITS));
    ports.has_load.drive(loads.has_head & !stores_to_spare.msb());
    ports.load.drive(loads.head.resize(transfer.bits()));
    ports.has_store.drive(stores.has_head);
    ports.store.drive(stores.head);

    // Transfers.
    let has_results = ports.unwritten.lt(fields.get(Field::Wait));
    let may_move = m.wire("may_move", compute & (is_load | is_store) & has_loads & has_results);
    m.comment(
        "An instruction retires SETTLING cycles before its last result can be read. A transfer waits those \
         out.",
    );
    let waited = m.register_reset("waited", unsigned(2), 0);
    let has_settled = m.wire("has_settled", may_move & waited.is("settling", SETTLING));
    queues_load.drive(has_settled & is_load & !loads.is_full);
    queues_store.drive(has_settled & is_store & !stores.is_full);
    waited.set_when(!has_settled, waited + 1);
    waited.set_when(!may_move | queues_load | queues_store, 0);
    ports.accept.drive(ports.walker_accepts | queues_load | queues_store);
    ports.moving.drive(open_loads.any() | open_stores.any());

    // Errors.
    let bus_error = m.register_reset("bus_error", AXI_ADDRESS, 0);
    let fails = ports.bus_fails.drive(ports.read_fails | ports.write_fails);
    let failed_address = ports.read_fails.mux(ports.read_address, ports.write_address);
    bus_error.set_when(fails & !bus_error.bit(0), failed_address | 1);
    bus_error.set_when(ports.start, 0);
    ports.bus_error.drive(bus_error);
    ports.finish()
}

/// The offered transfer as one word, with the parts that [`super::bursts::parts`] lists.
fn describe<'m>(chip: &Chip, ports: Ports<'m>, fields: &Fields<'m>) -> Signal<'m> {
    let m = fields.word.module();
    let Ports { last_position, .. } = ports;
    let bits = address_type(chip).bits();
    let base = ports.base.slice(AXI_ADDRESS.bits() - bits, bits);

    let start = fields.get(Field::Start(Loop::Row));
    let last = fields.get(Field::Last(Loop::Row));
    let per_token = fields.get(Field::PerToken(Loop::Row));
    m.comment(
        "The transfer's rows all lie beyond the example's end. It still moves one row, so that it can be \
         counted.",
    );
    let is_past = m.wire("is_past", per_token & start.gt(last_position));
    let last = m.wire("final_row", (per_token & last_position.lt(last)).mux(last_position, last));
    let by_token = m.wire("by_token", (fields.get(Field::Lookup) & !is_past).mux(ports.key.resize(bits), 0));
    let in_queue = ports.slot.shifted_up(SLOT_LINES.ilog2()).resize(bits);
    let offset = m.wire("offset", fields.get(Field::Queued(Port::A)).mux(in_queue, by_token));
    pack(&[
        m.wire("first_address", base + fields.get(Field::Address) + offset),
        fields.get(Field::Pitch(Port::A)),
        fields.get(Field::Line(Port::Out)),
        fields.get(Field::Pitch(Port::Out)),
        m.wire("last_row", is_past.mux(0, last - start)),
        fields.get(Field::Last(Loop::Lane)),
        fields.get(Field::Half(Port::Out)),
        fields.get(Field::Rams(Port::Addend)),
    ])
}
