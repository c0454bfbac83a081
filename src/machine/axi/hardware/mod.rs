//! The units that give the core an AXI master, and the top that joins them.
//!
//! A *transfer* is an instruction that moves data between the system's memory and the scratchpad: a load or a
//! store. It moves *half lines*: one half of each word of a line.
//!
//! The *scratchpad* is the chip's own RAM, and a *line* is the words that it gives in one access. The *core*
//! is the sequencer, the scratchpad and the arithmetic.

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
    chip::bus_ports::{AxiAddress, AxiWriteData, BusWidths, Ports},
    hdl::{BIT, Definition, Error, Module, OutputPort, Signal, Type, concat, unsigned},
    isa::Chip,
    machine::on_chip::wishbone::{self, Reach, wishbone},
};

/// How many bursts may be under way in each direction.
pub const OPEN_BURSTS: usize = 8;

pub fn top(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_top", chip.name),
        format!(
            "A chip that trains a transformer. It has {} multipliers and a scratchpad of {} bytes. Its \
             program and its data are in the system's memory, which it reaches through an AXI4 master. The \
             host reaches its registers through a Wishbone B4 slave port. Its ID is {:04x}. `reset` is \
             synchronous and active high.\n\n\
             \x20 reader -> fetcher -> sequencer -> dispatcher -> walker, reader, writer\n\
             \x20 reader -> memory -> mac_array -> write_back -> memory -> writer",
            chip.multipliers(),
            chip.memory_bytes(),
            chip.id()
        ),
    );
    let widths = BusWidths {
        address_bits: wishbone::address_bits(Reach::Registers),
        master_bits: Some(beat_type(chip).bits()),
    };
    let ports = Ports::declare(&m, widths);
    let (write_answer, read_answer) =
        ports.write_answer.zip(ports.read_answer).expect("the chip has a master");
    let host = wishbone(&chip.name, chip.id(), Reach::Registers)?.place(&m, "host");
    let fetcher = fetcher::fetcher(chip)?.place(&m, "fetcher");
    let dispatcher = dispatcher::dispatcher(chip)?.place(&m, "dispatcher");
    let reader = reader::reader(chip)?.place(&m, "reader");
    let writer = writer::writer(chip)?.place(&m, "writer");
    let core = core::core(chip)?.place(&m, "core");

    let base = host.base.expect("the port has a master's registers");
    host.connect(wishbone::Inputs {
        request: ports.request,
        progress: core.progress,
        program_data: None,
        host_word: None,
        is_occupied: None,
        bus_error: Some(dispatcher.bus_error),
    });
    fetcher.connect(fetcher::Inputs {
        running: core.running,
        jumps: core.jumps,
        fetch_taken: reader.fetch_taken,
        fetch_beat: reader.fetch_beat,
        counter: core.counter,
        next_counter: core.next_counter,
        base,
        beat_data: reader.beat_data,
    });
    dispatcher.connect(dispatcher::Inputs {
        instruction: fetcher.instruction,
        compute: core.compute,
        walker_accepts: core.walker_accepts,
        unwritten: core.unwritten,
        takes_load: reader.takes_load,
        takes_store: writer.takes_store,
        loaded: reader.loaded,
        stored: writer.stored,
        base,
        slot: core.slot,
        key: core.key,
        last_position: core.last_position,
        start: core.start,
        read_fails: reader.read_fails,
        write_fails: writer.write_fails,
        read_address: reader.read_address,
        write_address: writer.write_address,
    });
    core.connect(core::Inputs {
        is_moving: dispatcher.moving | fetcher.fetching,
        instruction: fetcher.instruction,
        may_compute: dispatcher.may_compute,
        rams_taken: writer.rams_taken,
        store: writer.line_read,
        load: reader.line_write,
        load_data: reader.load_data,
        control: host.control,
        adds_steps: host.adds_steps,
        fetched: fetcher.fetched,
        accept: dispatcher.accept,
        bus_fails: dispatcher.bus_fails,
    });
    ports.answer.drive(host.answer);
    ports.irq.drive(host.irq);
    ports.busy.drive(core.busy);

    writer.connect(writer::Inputs {
        has_store: dispatcher.has_store,
        store_granted: core.store_granted,
        store: dispatcher.store,
        m_axi_awready: write_answer.awready,
        addend: core.addend,
        m_axi_wready: write_answer.wready,
        m_axi_bvalid: write_answer.bvalid,
        m_axi_bresp: write_answer.bresp,
        m_axi_bid: write_answer.bid,
    });
    let write_data = AxiWriteData {
        wvalid: writer.m_axi_wvalid,
        wdata: writer.m_axi_wdata,
        wstrb: writer.m_axi_wstrb,
        wlast: writer.m_axi_wlast,
        bready: writer.m_axi_bready,
    };
    m.drive_optional(ports.write_address, Some(writer.address_channel));
    m.drive_optional(ports.write_data, Some(write_data));

    reader.connect(reader::Inputs {
        has_load: dispatcher.has_load,
        wants_fetch: fetcher.wants_fetch,
        is_occupied: core.is_occupied,
        fetch_address: fetcher.fetch_address,
        load: dispatcher.load,
        m_axi_arready: read_answer.arready,
        m_axi_rvalid: read_answer.rvalid,
        m_axi_rlast: read_answer.rlast,
        m_axi_rdata: read_answer.rdata,
        m_axi_rresp: read_answer.rresp,
        m_axi_rid: read_answer.rid,
    });
    m.drive_optional(ports.read_address, Some(reader.address_channel));
    m.drive_optional(ports.m_axi_rready, Some(reader.m_axi_rready));
    Ok(ports.finish()?.into())
}

/// The data of one beat on the bus.
fn beat_type(chip: &Chip) -> Type {
    unsigned(8 * bus_bytes(chip) as u32)
}

/// A burst that an address channel is to ask for.
struct NewBurst<'m> {
    starts: Signal<'m>,
    address: Signal<'m>,
    /// The number of beats, minus 1.
    last_beat: Signal<'m>,
}

/// Drives the address channel `ar` or `aw` from registers. Returns whether the channel can take a new burst.
fn address_channel<'m>(
    chip: &Chip,
    name: &str,
    channel: OutputPort<'m, AxiAddress<'m>>,
    ready: Signal<'m>,
    burst: NewBurst<'m>,
) -> Signal<'m> {
    /// AXI's code for a burst whose address grows with each beat.
    const INCREMENTING: i128 = 1;
    /// AXI's code for normal memory that is not cached, and whose accesses may be buffered.
    const BUFFERABLE: i128 = 0b0011;
    let m = ready.module();
    let valid = m.register_reset(format!("m_axi_{name}valid"), BIT, 0);
    valid.next(burst.starts | (valid & !ready));
    channel.drive(AxiAddress {
        valid,
        addr: m.delay_when(format!("m_axi_{name}addr"), burst.starts, burst.address),
        len: m.delay_when(format!("m_axi_{name}len"), burst.starts, burst.last_beat.resize(8)),
        id: m.low(),
        size: m.constant(unsigned(3), bus_bytes(chip).ilog2().into()),
        burst: m.constant(unsigned(2), INCREMENTING),
        lock: m.low(),
        cache: m.constant(unsigned(4), BUFFERABLE),
        prot: m.constant(unsigned(3), 0),
    });
    !valid | ready
}

/// The number of a burst's last beat, from the number of its last half line.
fn last_beat<'m>(chip: &Chip, last_line: Signal<'m>) -> Signal<'m> {
    match (chip.half_line_bytes() / bus_bytes(chip)).ilog2() {
        0 => last_line,
        bits => concat(&[last_line, !last_line.module().constant(unsigned(bits), 0)]),
    }
}
