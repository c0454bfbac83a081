//! The registers of the byte protocol, and the host's access to the memory while the chip is halted.
//!
//! The *byte protocol* is how the host reads and writes the chip's registers over SPI, and a *frame* is one
//! such access. The *aids register* has settings and read-outs for bring-up. A *line* is the words that
//! memory gives in one access.

use super::address_map;
use crate::{
    chip::{
        link::registers::{CoreState, VIEW},
        pipeline::valid_delays,
        ports::{BUS_WORD, BYTE, Control, Frame, Progress},
    },
    hdl::{BIT, Error, Module, concat, ports, signed, unsigned},
    isa::{
        FixedChip,
        host::{ByteRegister, aids},
    },
    machine::on_chip::hardware::banks::HostAccess,
};

/// The program's half of the addresses shows two bytes of each word, so one address bit chooses the byte.
const PROGRAM_BYTE_BITS: u32 = 1;

ports! {
    parameters(chip: &FixedChip);
    /// A frame of the byte protocol, from the SPI link.
    inputs frame: Frame(), prefix "host_";
    inputs progress: Progress(chip.sequencer.saturation_bits);
    /// The word that `data_read` asked for in the cycle before.
    input host_word: signed(chip.word_bits);
    outputs control: Control();
    outputs data: HostAccess(chip), prefix "data_";
    /// A start runs only one instruction.
    output single_steps: BIT;
    inputs core: CoreState(chip);
    /// The low bits of the aids register, for the spare pins.
    output view: VIEW;
    /// The value of the register that `host_register` names.
    output host_read_data: BYTE;
}

pub fn host(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_host", chip.name),
        "The host's registers. An access to the data register reads the word of memory that holds the \
         addressed byte. A write then stores that word with the byte changed. Both are ignored while the \
         chip is busy.\n\
         The upper half of the addresses shows every byte of each word, for the data. The lower half shows \
         the same words, but only the two bytes of each that hold a part of an instruction.",
    );
    let ports = Ports::declare(&m, chip);
    let Ports { frame, progress, .. } = ports;
    ports.control.drive(frame.control());

    let asks = (frame.write | frame.read) & frame.names(ByteRegister::Data);
    m.comment(
        "An access asks the memory in cycle 1, takes the word in cycle 2, and ends or writes in cycle 3.",
    );
    let begins = m.wire("begins", asks & !progress.is_busy());
    let [_, reading, arrives, ends] = valid_delays("begins", begins, 3)[..] else {
        unreachable!("three delays give four stages")
    };
    let writes = m.delay_when("writes", begins, frame.write);

    // The address names a word of memory, and a byte lane within that word.
    let map = address_map(chip);
    let address = m.register("host_address", unsigned(map.bits));
    frame.count_address(address, ends);
    let in_data = m.wire("in_data", address.msb());
    let lane_bits = map.element_stride().ilog2();
    let element_bits = chip.line_bits() + chip.side_bits();
    let mut element = address.slice(lane_bits, element_bits);
    let mut lane = address.resize(lane_bits);
    if lane_bits != PROGRAM_BYTE_BITS {
        element = m.wire("element", in_data.mux(element, address.slice(PROGRAM_BYTE_BITS, element_bits)));
        lane = m.wire("lane", in_data.mux(lane, address.resize(PROGRAM_BYTE_BITS).resize(lane_bits)));
    }

    let word = m.delay_when("word", arrives, ports.host_word);
    let bytes = m.wire("extended", word.resize(8 << lane_bits).as_unsigned()).parts(BYTE);
    let data = m.delay_when("data", ends & !writes, lane.select(&bytes));
    let line = element.slice(chip.side_bits(), chip.line_bits());
    let mut write = ends & writes;
    if !chip.lines.is_power_of_two() {
        // The RAMs ignore the high bits of a line beyond the last, so a write there would land on another
        // line.
        write = write & line.lt(m.parameter("lines", line.ty(), chip.lines as u64));
    }
    let written_bytes = bytes.iter().enumerate().rev().map(|(number, &byte)| {
        m.wire(format!("written_byte_{number}"), lane.eq(number).mux(frame.write_data, byte))
    });
    let word = concat(&Vec::from_iter(written_bytes)).resize(BUS_WORD.bits());
    ports.data.drive(HostAccess {
        read: reading,
        write,
        line,
        column: element.resize(chip.side_bits()),
        word,
    });

    ports.single_steps.drive(frame.aids_setting("single_steps", aids::SINGLE_STEPS, 1, false));
    let view = frame.aids_view(progress, ports.core, ports.view);
    ports.host_read_data.drive(frame.read_data(chip, progress, data, view));
    ports.finish()
}
