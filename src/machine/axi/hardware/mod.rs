//! The units that give the core an AXI master, and the top that joins them.

mod bursts;
mod core;
mod dispatcher;
mod fetcher;
mod fifo;
mod reader;
mod writer;

pub use self::{
    dispatcher::{QUEUED, SETTLING},
    fetcher::{FETCH_BLOCK, FETCHED},
};
use super::bus_bytes;
use crate::{
    chip::{
        bus_tops::pass_through,
        ports::{Answer, Control, Progress, Request},
    },
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, concat, unsigned},
    isa::{Chip, host::WordRegister},
    machine::on_chip::{LineMove, Reach, wishbone},
};

/// The bursts of each direction that may be under way.
pub const OPEN_BURSTS: usize = 8;

pub fn top(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_top", chip.name),
        format!(
            "A transformer trainer: {} multipliers and a scratchpad of {} bytes. Its program and data are in the\n\
             system's memory, behind an AXI4 master, and its registers behind a Wishbone B4 slave port.\n\
             Its ID is {:04x}. `reset` is synchronous. `irq` is high from the end of a run until the\n\
             next write to the control register.\n\n\
             \x20 reader -> fetcher -> sequencer -> dispatcher -> walker, reader, writer\n\
             \x20 reader -> memory -> mac_array -> write_back -> memory -> writer",
            chip.multipliers(),
            chip.memory_bytes(),
            chip.id()
        ),
    );
    let host = m.instance("host", &wishbone(chip, Reach::Registers)?);
    let fetcher = m.instance("fetcher", &fetcher::fetcher(chip)?);
    let dispatcher = m.instance("dispatcher", &dispatcher::dispatcher(chip)?);
    let reader = m.instance("reader", &reader::reader(chip)?);
    let writer = m.instance("writer", &writer::writer(chip)?);
    let core = m.instance("core", &core::core(chip)?);

    Request::inputs(&m, "", WordRegister::all(chip.machine().has_scratchpad()).len().ilog2()).feed(host, "");
    Progress::of(core, "").feed(host, "");
    Control::of(host, "").feed(core, "");
    core.take(host, &["adds_steps"]).take(fetcher, &["instruction", "fetched"]);
    core.take(dispatcher, &["accept", "bus_fails", "may_compute"]);
    core.connect("is_moving", dispatcher.output("moving") | fetcher.output("fetching"));
    host.take(dispatcher, &["bus_error"]);

    fetcher.take(core, &["running", "counter", "next_counter", "jumps"]).take(host, &["base"]);
    fetcher.take(reader, &["fetch_taken", "fetch_beat", "beat_data"]);

    dispatcher.take(fetcher, &["instruction"]).take(host, &["base"]);
    dispatcher
        .take(core, &["compute", "start", "slot", "key", "last_position", "unwritten", "walker_accepts"]);
    dispatcher.take(reader, &["takes_load", "loaded", "read_fails", "read_address"]);
    dispatcher.take(writer, &["takes_store", "stored", "write_fails", "write_address"]);

    reader.take(dispatcher, &["has_load", "load"]).take(fetcher, &["wants_fetch", "fetch_address"]);
    reader.take(core, &["is_occupied"]);
    LineMove::of(reader, "load_").feed(core, "load_");
    core.take(reader, &["load_data"]).take(writer, &["rams_taken"]);

    writer.take(dispatcher, &["has_store", "store"]).take(core, &["store_granted", "addend"]);
    LineMove::of(writer, "store_").feed(core, "store_");

    Answer::of(host, "").output(&m, "");
    pass_through(&m, host, &["irq"]);
    pass_through(&m, core, &["busy"]);
    pass_through(&m, writer, &["m_axi_"]);
    pass_through(&m, reader, &["m_axi_"]);
    m.finish()
}

/// The ports of an address channel, `ar` or `aw`, for a burst that `starts`. Gives whether one may start.
fn address_channel<'m>(
    chip: &Chip,
    channel: &str,
    starts: Signal<'m>,
    address: Signal<'m>,
    last_beat: Signal<'m>,
) -> Signal<'m> {
    const INCREMENTING: i128 = 1;
    /// Normal memory that is not cached, and whose accesses may be buffered.
    const CACHE: i128 = 0b0011;
    let (m, port) = (starts.module(), |name: &str| format!("m_axi_{channel}{name}"));
    let (valid, ready) = (m.register_reset(port("valid"), BIT, 0), m.input(port("ready"), BIT));
    valid.next(starts | (valid & !ready));
    m.output(port("valid"), valid);
    m.output(port("addr"), m.delay_when(port("addr"), starts, address));
    m.output(port("len"), m.delay_when(port("len"), starts, last_beat.resize(8)));
    let size = bus_bytes(chip).ilog2().into();
    for (name, bits, value) in [
        ("id", 1, 0),
        ("size", 3, size),
        ("burst", 2, INCREMENTING),
        ("lock", 1, 0),
        ("cache", 4, CACHE),
        ("prot", 3, 0),
    ] {
        m.output(port(name), m.constant(unsigned(bits), value));
    }
    !valid | ready
}

/// The last beat of a burst whose last half line has this number.
fn last_beat<'m>(chip: &Chip, last_line: Signal<'m>) -> Signal<'m> {
    match (chip.half_line_bytes() / bus_bytes(chip)).ilog2() {
        0 => last_line,
        bits => concat(&[last_line, !last_line.module().constant(unsigned(bits), 0)]),
    }
}
