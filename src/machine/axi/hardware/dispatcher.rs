//! Hands each instruction to the walker or to a queue of transfers, once what it waits for has finished.

use super::{
    bursts::{address_type, transfer_type},
    fifo::{fifo, pack},
};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::index_type,
        ports::KEY,
    },
    hdl::{BIT, Definition, Error, Module, Signal, bits_for, concat, unsigned},
    isa::{Chip, Field, Instruction, Loop, Port, SLOT_LINES, Transfer},
};

/// The transfers of each direction that can wait.
pub const QUEUED: usize = 16;
/// An instruction retires so many cycles before its result and its capture can be seen.
pub const SETTLING: u64 = 2;
/// Far more than the stores that can pass a waiting load.
const COUNT_BITS: u32 = 10;

pub fn dispatcher(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_dispatcher", chip.name),
        "Arithmetic waits here until few enough loads and stores are unfinished. A transfer goes into its queue\n\
         once few enough instructions are, and a load then waits there for the stores that it needs.\n\
         It also keeps the address of the first error response.",
    );
    let fields = Fields::new(chip, m.input("instruction", instruction_type(chip)), "offered_");
    let [compute, walker_accepts] = ["compute", "walker_accepts"].map(|name| m.input(name, BIT));
    let unwritten = m.input("unwritten", unsigned(bits_for(Instruction::MAX_WAIT as usize)));
    let [takes_load, takes_store, loaded, stored] =
        ["takes_load", "takes_store", "loaded", "stored"].map(|name| m.input(name, BIT));
    let [is_load, is_store] = [("is_load", Transfer::Load), ("is_store", Transfer::Store)]
        .map(|(name, code)| m.wire(name, fields.is(Field::Transfer, code)));

    let [queues_load, queues_store] = ["queues_load", "queues_store"].map(|name| m.declare(name, BIT));
    let count = |name: &str, counts| {
        let count = m.register_reset(name, unsigned(COUNT_BITS), 0);
        count.set_when(counts, count + 1);
        count
    };
    let open_loads =
        m.wire("unfinished_loads", count("loads_queued", queues_load) - count("loads_done", loaded));
    let (stores_queued, stores_done) = (count("stores_queued", queues_store), count("stores_done", stored));
    let open_stores = m.wire("unfinished_stores", stores_queued - stores_done);
    let [most_loads, most_stores] =
        [Field::OpenLoads, Field::OpenStores].map(|field| fields.get(field).resize(COUNT_BITS));
    let has_loads = m.wire("has_loads", open_loads.le(most_loads));
    m.output("may_compute", compute & !is_load & !is_store & has_loads & open_stores.le(most_stores));

    let transfer = m.wire("described", describe(chip, &fields));
    let loads = m.instance("loads", &fifo(chip, "load", QUEUED, transfer.bits() + COUNT_BITS)?);
    let stores = m.instance("stores", &fifo(chip, "store", QUEUED, transfer.bits())?);
    loads
        .connect("push", queues_load)
        .connect("word", pack(&[transfer, stores_queued - most_stores]))
        .connect("pop", takes_load);
    stores.connect("push", queues_store).connect("word", transfer).connect("pop", takes_store);
    let lacking =
        m.wire("stores_to_spare", stores_done - loads.output("head").slice(transfer.bits(), COUNT_BITS));
    m.output("has_load", loads.output("has_head") & !lacking.msb());
    m.output("load", loads.output("head").resize(transfer_type(chip).bits()));
    m.output("has_store", stores.output("has_head"));
    m.output("store", stores.output("head"));

    let may_move = m
        .wire("may_move", compute & (is_load | is_store) & has_loads & unwritten.lt(fields.get(Field::Wait)));
    let waited = m.register_reset("waited", unsigned(2), 0);
    let has_settled = m.wire("has_settled", may_move & waited.is("settling", SETTLING));
    queues_load.drive(has_settled & is_load & !loads.output("is_full"));
    queues_store.drive(has_settled & is_store & !stores.output("is_full"));
    waited.set_when(!has_settled, waited + 1);
    waited.set_when(!may_move | queues_load | queues_store, 0);
    m.output("accept", walker_accepts | queues_load | queues_store);
    m.output("moving", open_loads.any() | open_stores.any());

    let [start, read_fails, write_fails] =
        ["start", "read_fails", "write_fails"].map(|name| m.input(name, BIT));
    let [read_address, write_address] =
        ["read_address", "write_address"].map(|name| m.input(name, unsigned(32)));
    let (bus_error, fails) =
        (m.register_reset("bus_error", unsigned(32), 0), m.output("bus_fails", read_fails | write_fails));
    bus_error.set_when(fails & !bus_error.bit(0), read_fails.mux(read_address, write_address) | 1);
    bus_error.set_when(start, 0);
    m.output("bus_error", bus_error);
    m.finish_lean()
}

/// The parts of [`super::bursts::parts`].
fn describe<'m>(chip: &Chip, fields: &Fields<'m>) -> Signal<'m> {
    let (m, bits) = (fields.word.module(), address_type(chip).bits());
    let base = m.input("base", unsigned(32)).slice(32 - bits, bits);
    let (slot, token) = (m.input("slot", unsigned(chip.slot_bits())), m.input("key", KEY));
    let last_position = m.input("last_position", index_type(chip));

    let [start, last, per_token] =
        [Field::Start, Field::Last, Field::PerToken].map(|field| fields.get(field(Loop::Row)));
    let is_past = m.wire("is_past", per_token & start.gt(last_position));
    let last = m.wire("final_row", (per_token & last_position.lt(last)).mux(last_position, last));
    let by_token = m.wire("by_token", (fields.get(Field::Lookup) & !is_past).mux(token.resize(bits), 0));
    let in_queue = concat(&[slot, m.constant(unsigned(SLOT_LINES.ilog2()), 0)]).resize(bits);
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
