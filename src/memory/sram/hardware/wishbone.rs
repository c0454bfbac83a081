//! The host's port: a Wishbone B4 classic slave, 32 bits wide.

use super::{banks::HostAccess, program_memory::part_bits};
use crate::{
    chip::ports::{Answer, CONTROL, Control, Progress, Request, word_register},
    hdl::{BIT, Bundle, Definition, Error, Module, bits_for, concat, signed, unsigned},
    isa::{
        Chip,
        host::{PROTOCOL, STEP_BITS, WordRegister, mode, status},
    },
    memory::sram::regions::address_map,
};

pub fn wishbone(chip: &Chip) -> Result<Definition, Error> {
    let offset_bits = address_map(chip).word_address_bits() - 2;
    let m = Module::new(
        format!("{}_wishbone", chip.name),
        "A Wishbone B4 classic slave, with 32-bit words and word addresses. It answers on the third cycle.\n\
         The top two address bits choose registers (0), the program (1) or data (2).\n\
         An address that holds nothing, or memory while the chip is busy, is refused with wb_err_o.",
    );
    let Request {
        wb_cyc_i: cycle,
        wb_stb_i: strobe,
        wb_we_i: is_write,
        wb_adr_i: bus_address,
        wb_dat_i: bus_data,
    } = Request::inputs(&m, "", offset_bits + 2);
    let progress @ Progress { status: chip_status, steps, saturations } = Progress::inputs(&m, "", chip);
    let program_data = m.input("program_data", unsigned(32));
    m.comment("Data is read through the addend's port.");
    let data_word = m.input("host_word", signed(chip.word_bits));

    let [accessing, acknowledge, error] =
        ["accessing", "acknowledge", "error"].map(|name| m.register_reset(name, BIT, 0));
    let requested = m.wire("requested", cycle & strobe);
    let begins = m.wire("begins", requested & !accessing & !acknowledge & !error);
    let address = m.delay_when("address", begins, bus_address);
    let data = m.delay_when("data", begins, bus_data);
    let writes = m.delay_when("writes", begins, is_write);

    let (region, offset) = (m.wire("region", address.slice(offset_bits, 2)), address.slice(0, offset_bits));
    let is_below = |name, words: usize| match words >> offset_bits {
        0 => offset.lt(m.parameter(name, offset.ty(), words as u64)),
        _ => m.constant(BIT, 1),
    };
    let (halted, registers) = (!progress.is_busy(), WordRegister::all(&chip.options));
    let [acks_refusals, refills, refused] =
        ["acks_refusals", "refills", "refused"].map(|name| match chip.options.refills {
            true => m.register_reset(name, BIT, 0),
            false => m.constant(BIT, 0),
        });
    let in_registers = m
        .wire("in_registers", region.is("region_registers", 0) & is_below("register_words", registers.len()));
    let in_program = m.wire(
        "in_program",
        region.is("region_program", 1)
            & is_below("program_words", chip.instructions << part_bits(chip))
            & halted,
    );
    let in_data = m.wire(
        "in_data",
        region.is("region_data", 2)
            & is_below("data_words", chip.lines * chip.side)
            & (halted | (refills & writes)),
    );
    let is_allowed = m.wire("is_allowed", in_registers | in_program | in_data);
    m.comment("A write during a run waits until the chip leaves the memory alone.");
    let waits = in_data & m.input("is_occupied", BIT) & chip.options.refills;
    let ends = m.wire("ends", accessing & !waits);
    accessing.next(begins | (accessing & requested & waits));
    acknowledge.next(ends & requested & (is_allowed | acks_refusals));
    error.next(ends & requested & !is_allowed & !acks_refusals);

    let (reading, writing) = (m.wire("reading", ends & !writes), m.wire("writing", ends & writes));
    let number = m.wire("number", offset.resize(bits_for(registers.len() - 1)));
    let sets = |register: WordRegister| writing & in_registers & number.eq(word_register(number, register));
    if chip.options.refills {
        let sets_mode = m.wire("sets_mode", sets(WordRegister::Mode));
        acks_refusals.set_when(sets_mode, data.field("mode_acks_refusals", mode::ACKS_REFUSALS, 1));
        refills.set_when(sets_mode, data.field("mode_refills", mode::REFILLS, 1));
        refused.set_when(sets_mode, 0);
        refused.set_when(ends & !is_allowed, 1);
        m.output("adds_steps", sets(WordRegister::MoreSteps));
    }
    let control = Control {
        control_write: sets(WordRegister::Control),
        control: data.resize(CONTROL.bits()),
        steps_write: sets(WordRegister::Steps).repeat(2),
        steps_data: data.resize(STEP_BITS),
    };
    control.output(&m, "");
    m.output("program_read", reading & in_program);
    m.output("program_write", writing & in_program);
    m.output("host_part", offset.slice(0, part_bits(chip)));
    m.output("host_instruction", offset.slice(part_bits(chip), chip.counter_bits()));
    let (line, column) =
        (offset.slice(chip.side_bits(), chip.line_bits()), offset.slice(0, chip.side_bits()));
    HostAccess { read: reading & in_data, write: writing & in_data, line, column, word: data }
        .output(&m, "data_");

    let id = concat(&[
        m.parameter("protocol", unsigned(8), PROTOCOL),
        m.parameter("chip_id", unsigned(16), chip.id()),
    ]);
    let value = |&register: &WordRegister| {
        let value = match register {
            WordRegister::Id => id,
            WordRegister::Control => chip_status,
            WordRegister::Steps => steps,
            WordRegister::Saturations => saturations,
            WordRegister::Mode => concat(&[refused, refills, acks_refusals]),
            WordRegister::MoreSteps => return None,
        };
        Some((word_register(number, register), value.resize(32)))
    };
    let register = number.case("register", &Vec::from_iter(registers.iter().filter_map(value)), 0);
    let wb_dat_o = region.select(&[register, program_data, data_word.resize(32).as_unsigned()]);
    Answer { wb_dat_o, wb_ack_o: acknowledge & requested, wb_err_o: error & requested }.output(&m, "");
    m.output("irq", chip_status.field("status_done", status::DONE, 1));
    m.finish_lean()
}
