//! The registers of the byte protocol, and the host's turn at the memory while the chip is halted.

use super::address_map;
use crate::{
    chip::{
        pipeline::valid_delays,
        ports::{BYTE, Frame, Progress},
    },
    hdl::{Bundle, Definition, Error, Module, concat, signed, unsigned},
    isa::{Chip, host::ByteRegister},
    machine::sram::hardware::banks::HostAccess,
};

pub fn host(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_host", chip.name),
        "The host's registers. An access to memory reads the word that holds its byte, and a write then puts the\n\
         word back with that byte changed. Both are ignored while the chip is busy.\n\
         The upper half of the addresses has the words whole. The lower has two bytes of each, for the program.",
    );
    let frame = Frame::inputs(&m, "host_");
    let progress = Progress::inputs(&m, "", chip);
    let arriving = m.input("host_word", signed(chip.word_bits));
    frame.control().output(&m, "");

    let asks = (frame.write | frame.read) & frame.names(ByteRegister::Data);
    let begins = m.wire("begins", asks & !progress.is_busy());
    let [_, reading, arrives, ends] = valid_delays("begins", begins, 3)[..] else { unreachable!() };
    let writes = m.delay_when("writes", begins, frame.write);

    let map = address_map(chip);
    let (address, lane_bits) = (m.register("host_address", unsigned(map.bits)), map.element_stride().ilog2());
    frame.count_address(address, ends);
    let (in_data, element_bits) = (m.wire("in_data", address.msb()), chip.line_bits() + chip.side_bits());
    let [whole, halved] = [lane_bits, 1].map(|low| address.slice(low, element_bits));
    let [lane, low_lane] = [lane_bits, 1].map(|bits| address.resize(bits).resize(lane_bits));
    let (element, lane) = match lane_bits {
        1 => (whole, lane),
        _ => (m.wire("element", in_data.mux(whole, halved)), m.wire("lane", in_data.mux(lane, low_lane))),
    };

    let word = m.delay_when("word", arrives, arriving);
    let bytes = m.wire("extended", word.resize(8 << lane_bits).as_unsigned()).parts(BYTE);
    let data = m.delay_when("data", ends & !writes, lane.select(&bytes));
    let changed = bytes.iter().enumerate().rev().map(|(number, &byte)| {
        m.wire(format!("written_byte_{number}"), lane.eq(number).mux(frame.write_data, byte))
    });
    let (line, column) =
        (element.slice(chip.side_bits(), chip.line_bits()), element.resize(chip.side_bits()));
    let mut write = ends & writes;
    if !chip.lines.is_power_of_two() {
        write = write & line.lt(m.parameter("lines", line.ty(), chip.lines as u64));
    }
    let word = concat(&Vec::from_iter(changed)).resize(32);
    HostAccess { read: reading, write, line, column, word }.output(&m, "data_");

    frame.answer(chip, progress, data, None);
    m.finish_lean()
}
