//! The host's port: a Wishbone B4 classic slave, 32 bits wide.

use super::program_memory::part_bits;
use crate::{
    chip::sequencer::{CONTROL, STATUS, saturations_type},
    hdl::{BIT, Definition, Error, Module, signed, unsigned},
    isa::{
        Chip,
        host::{PROTOCOL, STEP_BITS, WordRegister, status},
    },
    memory::sram::regions::address_map,
};

pub fn wishbone(chip: &Chip) -> Result<Definition, Error> {
    let offset_bits = address_map(chip).word_address_bits() - 2;
    let m = Module::new(
        format!("{}_wishbone", chip.name),
        "A Wishbone B4 classic slave, with 32-bit words and word addresses. It answers on the third cycle.\n\
         The top two address bits choose registers (0), the program (1) or data (2).\n\
         Registers: 0 ID, 1 control and status, 2 steps, 3 saturations.\n\
         An address that holds nothing, or memory while the chip is busy, gives wb_err_o.",
    );
    let [cycle, strobe, is_write] = ["wb_cyc_i", "wb_stb_i", "wb_we_i"].map(|name| m.input(name, BIT));
    let bus_address = m.input("wb_adr_i", unsigned(offset_bits + 2));
    let bus_data = m.input("wb_dat_i", unsigned(32));
    let chip_status = m.input("status", STATUS);
    let steps = m.input("steps", unsigned(STEP_BITS));
    let saturations = m.input("saturations", saturations_type(chip));
    let program_data = m.input("program_data", unsigned(32));
    m.comment("Data is read through the addend's port.");
    let data_word = m.input("host_word", signed(chip.word_bits));

    let [accessing, acknowledge, error] =
        ["accessing", "acknowledge", "error"].map(|name| m.register_reset(name, BIT, 0));
    let requested = m.wire("requested", cycle & strobe);
    let begins = m.wire("begins", requested & !accessing & !acknowledge & !error);
    accessing.next(begins);
    let address = m.delay_when("address", begins, bus_address);
    let data = m.output("host_data", m.delay_when("host_data", begins, bus_data));
    let writes = m.delay_when("writes", begins, is_write);

    let (region, offset) = (m.wire("region", address.slice(offset_bits, 2)), address.slice(0, offset_bits));
    let is_below = |words: usize| offset.resize(offset_bits + 1).lt(words);
    let halted = !chip_status.bit(status::BUSY);
    let in_registers = m.wire("in_registers", region.eq(0) & is_below(4));
    let in_program =
        m.wire("in_program", region.eq(1) & is_below(chip.instructions << part_bits(chip)) & halted);
    let in_data = m.wire("in_data", region.eq(2) & is_below(chip.lines * chip.side) & halted);
    let is_allowed = m.wire("is_allowed", in_registers | in_program | in_data);
    acknowledge.next(accessing & requested & is_allowed);
    error.next(accessing & requested & !is_allowed);

    let (reading, writing) = (m.wire("reading", accessing & !writes), m.wire("writing", accessing & writes));
    let sets = |register: WordRegister| writing & in_registers & offset.resize(2).eq(register as u32);
    m.output("control_write", sets(WordRegister::Control));
    m.output("control", data.resize(CONTROL.bits()));
    m.output("steps_write", sets(WordRegister::Steps).repeat(2));
    m.output("steps_data", data.resize(STEP_BITS));
    for (name, is_chosen) in [("program", in_program), ("data", in_data)] {
        m.output(format!("{name}_read"), reading & is_chosen);
        m.output(format!("{name}_write"), writing & is_chosen);
    }
    m.output("host_part", offset.slice(0, part_bits(chip)));
    m.output("host_instruction", offset.slice(part_bits(chip), chip.counter_bits()));
    m.output("host_column", offset.slice(0, chip.side_bits()));
    m.output("host_line", offset.slice(chip.side_bits(), chip.line_bits()));

    let id = m.constant(unsigned(32), i128::from(PROTOCOL) << 16 | i128::from(chip.id()));
    let register = offset.resize(2).select(&[id, chip_status.resize(32), steps.resize(32), saturations]);
    m.output("wb_dat_o", region.select(&[register, program_data, data_word.resize(32).as_unsigned()]));
    m.output("wb_ack_o", acknowledge & requested);
    m.output("wb_err_o", error & requested);
    m.output("irq", chip_status.bit(status::DONE));
    m.finish()
}
