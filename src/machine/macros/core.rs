//! Joins the on-chip RAM's core to a fetcher and to the byte protocol.
//!
//! The *core* is the sequencer, the data memory and the arithmetic. The fetcher reads instructions from that
//! memory. The *byte protocol* is how the host reads and writes the chip's registers over SPI, and a *frame*
//! is one such access.

use super::{
    fetcher::{self, fetcher},
    host::{self, host},
};
use crate::{
    chip::{
        link::registers::{CoreState, VIEW},
        ports::{BYTE, Frame},
        sequencer::{self, sequencer},
    },
    hdl::{BIT, Error, Module, ports},
    isa::FixedChip,
    machine::on_chip::hardware::{RamCore, RamUnits},
};

ports! {
    parameters();
    /// A frame of the byte protocol, from the SPI link.
    inputs frame: Frame(), prefix "host_";
    output host_read_data: BYTE;
    /// The program counter or the state, for the spare pins.
    output view: VIEW;
    output busy: BIT;
}

pub fn core(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_core", chip.name),
        format!(
            "A core that trains a transformer, with {} x {} multipliers. Its program and its data share {} \
             bytes of RAM macros. Its ID is {:04x}.\n\n\
             \x20 memory -> fetcher -> sequencer -> walker -> addresses -> memory -> mac_array -> write_back -> memory\n\
             \x20 walker -> drain -> write_back",
            chip.rows,
            chip.lanes,
            chip.memory_bytes(),
            chip.id()
        ),
    );
    let ports = Ports::declare(&m);
    let host = host(chip)?.place(&m, "host");
    let fetcher = fetcher(chip)?.place(&m, "fetcher");
    let sequencer = sequencer(chip)?.place(&m, "sequencer");
    let core = RamUnits::place(&m, &RamCore::new(chip), sequencer)?;

    host.connect(host::Inputs {
        frame: ports.frame,
        progress: sequencer.progress,
        host_word: core.memory.host_word,
        core: CoreState {
            counter: sequencer.counter,
            phase_number: fetcher.phase_number,
            instruction_parity: fetcher.instruction_parity,
        },
    });
    fetcher.connect(fetcher::Inputs {
        host: host.data,
        running: sequencer.running,
        advance: sequencer.advance,
        active: core.walker.active,
        working: core.walker.working,
        counter: sequencer.counter,
        read_word: core.memory.host_word,
    });
    core.connect_addresses(fetcher.data);
    sequencer.connect(sequencer::Inputs {
        control: host.control,
        adds_steps: None,
        instruction: fetcher.instruction,
        fetched: fetcher.fetched,
        accept: core.walker.accept,
        working: core.walker.working,
        active: None,
        feedback: core.write_back.feedback,
        single_steps: Some(host.single_steps),
    });
    core.connect_walker(fetcher.instruction, sequencer.compute);

    ports.host_read_data.drive(host.host_read_data);
    ports.view.drive(host.view);
    ports.busy.drive(sequencer.busy);
    ports.finish()
}
