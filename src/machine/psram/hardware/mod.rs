//! The units that give the core its PSRAM, and the module that joins them.
//!
//! The bus is slow, so the core works on one *tile* at a time: a part of the three loops' ranges whose
//! operands fit its buffers. Identifiers in the Verilog call a tile a `block`. An operand's part of a tile is
//! a *square* of `side` lines, and each byte of an element lies in its own *plane* of the PSRAM.
//!
//! The three loops are an instruction's rows, lanes and depth, and a *line* is `side` elements of one row of
//! a matrix. *Write-back* is the unit that rounds sums into results. A *compact* chip is the smallest kind,
//! with one multiplier. The *byte protocol* is how the host reads and writes the chip's registers over SPI,
//! and a *frame* is one such access.

mod accumulators;
mod blocks;
mod bus;
mod host;
pub mod latch_file;
pub mod qspi;
mod square;
mod streams;
mod tiling;

pub use host::FIRST_READ_DELAY;

use self::tiling::{SharedUnits, TilingOutputs, TilingUnits};
use crate::{
    chip::{
        datapath::{
            array::{self, mac_array},
            serial::{self, serial_write_back},
            write_back::{self, write_back},
        },
        link::registers::{CoreState, VIEW},
        ports::{BYTE, Feedback, Frame},
        sequencer::{self, sequencer},
        tiny_tapeout::QspiPins,
    },
    hdl::{BIT, Error, Module, Signal, ports, unsigned},
    isa::FixedChip,
};

ports! {
    parameters();
    /// A frame of the byte protocol, from the SPI link.
    inputs frame: Frame(), prefix "host_";
    /// The PSRAM's four data wires.
    input sd_in: unsigned(4);
    /// The program counter or the state, for the spare pins.
    output view: VIEW;
    output host_read_data: BYTE;
    output busy: BIT;
    outputs qspi: QspiPins();
}

pub fn core(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_core", chip.name),
        format!(
            "A core that trains a transformer, with {} x 1 multipliers. Its program and its data are in a \
             QSPI PSRAM. Its ID is {:04x}.\n\n\
             \x20 sequencer -> walker -> bursts <-> qspi\n\
             \x20 {}",
            chip.multipliers(),
            chip.id(),
            if chip.machine().streams() { streams::DATA_FLOW } else { blocks::DATA_FLOW }
        ),
    );
    let ports = Ports::declare(&m);
    let host = host::host(chip)?.place(&m, "host");
    let qspi = qspi::qspi(&chip.name)?.place(&m, "qspi");
    let sequencer = sequencer(chip)?.place(&m, "sequencer");
    let tiling: Box<dyn TilingUnits> = match chip.machine().streams() {
        true => Box::new(streams::StreamingUnits::place(&m, chip)?),
        false => Box::new(blocks::BufferingUnits::place(&m, chip)?),
    };
    let array = mac_array(chip)?.place(&m, "mac_array");
    let accumulators = accumulators::accumulators(chip)?.place(&m, "accumulators");
    let write_back = match chip.machine().is_compact() {
        true => WriteBack::Serial(serial_write_back(chip)?.place(&m, "write_back")),
        false => WriteBack::Pipelined(write_back(chip)?.place(&m, "write_back")),
    };
    let tile = tiling.outputs();
    let shared = SharedUnits { host, qspi, sequencer, accumulators, results: write_back.results() };

    qspi.connect(qspi::Inputs { client: host.bus, sd_in: ports.sd_in });
    tiling.connect_walker(chip, shared);
    host.connect(host::Inputs {
        frame: ports.frame,
        progress: sequencer.progress,
        burst: tile.burst,
        burst_done: qspi.done,
        burst_data: tile.burst_data.or(accumulators.burst_data).expect("one of the two holds the results"),
        read_data: qspi.read_data,
        core: CoreState {
            counter: sequencer.counter,
            phase_number: tile.phase_number,
            instruction_parity: tile.instruction_parity,
        },
    });
    sequencer.connect(sequencer::Inputs {
        control: host.control,
        adds_steps: None,
        instruction: tile.instruction,
        fetched: tile.fetched,
        accept: tile.accept,
        working: tile.working,
        active: None,
        feedback: write_back.feedback(),
        single_steps: Some(host.single_steps),
    });
    tiling.connect_bursts(shared);
    ports.view.drive(host.view);
    tiling.connect_buffers(chip, shared);
    array.connect(array::Inputs {
        instruction: tile.instruction,
        issue: None,
        first: tile.first,
        indices: tile.indices,
        a: tile.a,
        b: tile.b,
        next_b: None,
        resume: Some(accumulators.resume),
        copies: None,
        chosen_row: None,
        partials: Some(accumulators.partials),
    });
    let serial = write_back.serial();
    accumulators.connect(accumulators::Inputs {
        instruction: tile.instruction,
        completes: tile.completes,
        resumes: tile.resumes,
        valid: tile.valid,
        row: tile.indices.row,
        lane: tile.indices.lane,
        sums: array.sums,
        result_comes: serial.map(|serial| serial.result_comes),
        takes_addend: serial.map(|serial| serial.takes_addend),
        results: chip.machine().streams().then_some(shared.results),
        reads_for_bus: tile.reads_for_bus,
        bus_lane: tile.bus_indices.map(|indices| indices.lane),
        bus_row: tile.bus_indices.map(|indices| indices.row),
        is_high_plane: tile.is_high_plane,
    });
    write_back.connect(chip, tile, shared);

    ports.host_read_data.drive(host.host_read_data);
    ports.busy.drive(sequencer.busy);
    ports.qspi.drive(qspi.pins);
    ports.finish()
}

/// The two write-back units that a PSRAM chip can have.
#[derive(Clone, Copy)]
enum WriteBack<'m> {
    Pipelined(write_back::Instance<'m>),
    /// A compact chip's, which takes four cycles for each result.
    Serial(serial::Instance<'m>),
}

impl<'m> WriteBack<'m> {
    fn results(self) -> Signal<'m> {
        match self {
            Self::Pipelined(unit) => unit.results,
            Self::Serial(unit) => unit.results,
        }
    }

    fn feedback(self) -> Feedback<'m> {
        match self {
            Self::Pipelined(unit) => unit.feedback,
            Self::Serial(unit) => unit.feedback,
        }
    }

    fn serial(self) -> Option<serial::Instance<'m>> {
        if let Self::Serial(unit) = self { Some(unit) } else { None }
    }

    fn connect(self, chip: &FixedChip, tile: TilingOutputs<'m>, shared: SharedUnits<'m>) {
        let TilingOutputs { instruction, valid, mask, .. } = tile;
        let for_noise = |signal| chip.stochastic_rounding.then_some(signal);
        let row = for_noise(tile.indices.row);
        let lane = for_noise(tile.indices.lane);
        let key = for_noise(shared.sequencer.key);
        let rate_shift = shared.sequencer.rate_shift;
        let sums = shared.accumulators.finished;
        let addends = tile.addend;
        match self {
            Self::Pipelined(unit) => {
                let pass = None;
                unit.connect(write_back::Inputs {
                    instruction,
                    valid,
                    mask,
                    row,
                    lane,
                    key,
                    rate_shift,
                    sums,
                    addends,
                    pass,
                });
            }
            Self::Serial(unit) => {
                let turn = tile.turn.expect("a compact chip's walker counts the cycles of each result");
                unit.connect(serial::Inputs {
                    instruction,
                    valid,
                    mask,
                    row,
                    lane,
                    turn,
                    key,
                    sums,
                    addends,
                    rate_shift,
                });
            }
        }
    }
}
