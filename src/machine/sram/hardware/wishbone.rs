//! The host's port: a Wishbone B4 classic slave, 32 bits wide.

use super::{banks::HostAccess, program_memory::part_bits};
use crate::{
    chip::ports::{Answer, CONTROL, Control, Progress, Request, word_register},
    hdl::{BIT, Bundle, Definition, Error, Module, bits_for, concat, signed, unsigned},
    isa::{
        Core,
        host::{PAGE_BITS, PROTOCOL, STEP_BITS, WordRegister, control, mode, status},
    },
    machine::sram::regions::address_map,
};

/// What the host can address through the port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The registers, the program's RAM and the data's RAM.
    RegistersAndMemory,
    /// The registers alone, among them those of a bus master.
    Registers,
}

pub fn wishbone(chip: &Core, reach: Reach) -> Result<Definition, Error> {
    let has_memory = reach == Reach::RegistersAndMemory;
    let registers = WordRegister::all(!has_memory);
    let address_bits =
        if has_memory { address_map(chip).word_address_bits() } else { registers.len().ilog2() };
    let offset_bits = if has_memory { address_bits - 2 } else { address_bits };
    let m = Module::new(
        format!("{}_wishbone", chip.name),
        "A Wishbone B4 classic slave, with 32-bit words and word addresses. It answers on the third cycle."
            .to_owned()
            + if has_memory {
                "\nThe top two address bits choose registers (0), the program (1) or data (2).\n\
                 An address that holds nothing, or memory while the chip is busy, is refused with wb_err_o."
            } else {
                ""
            },
    );
    let Request {
        wb_cyc_i: cycle,
        wb_stb_i: strobe,
        wb_we_i: is_write,
        wb_adr_i: bus_address,
        wb_dat_i: bus_data,
    } = Request::inputs(&m, "", address_bits);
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

    let (region, offset) = (
        m.wire("region", address.resize(offset_bits + 2).slice(offset_bits, 2)),
        address.slice(0, offset_bits),
    );
    let is_in = |name, number: u32| {
        if has_memory { region.is(name, number) } else { m.constant(BIT, (number == 0).into()) }
    };
    let named = |name, is_inside| if has_memory { m.wire(name, is_inside) } else { is_inside };
    let is_below = |name, words: usize| match words >> offset_bits {
        0 => offset.lt(m.parameter(name, offset.ty(), words as u64)),
        _ => m.constant(BIT, 1),
    };
    let halted = !progress.is_busy();
    let [acks_refusals, refills, refused] =
        ["acks_refusals", "refills", "refused"].map(|name| m.register_reset(name, BIT, 0));
    let in_registers =
        named("in_registers", is_in("region_registers", 0) & is_below("register_words", registers.len()));
    let in_program = named(
        "in_program",
        is_in("region_program", 1) & is_below("program_words", chip.instructions << part_bits(chip)) & halted,
    );
    let in_data = named(
        "in_data",
        is_in("region_data", 2)
            & is_below("data_words", chip.lines * chip.side)
            & (halted | (refills & writes)),
    );
    let is_allowed = named("is_allowed", in_registers | in_program | in_data);
    m.comment("A write during a run waits until the chip leaves the memory alone.");
    let waits = in_data & m.input("is_occupied", BIT);
    let ends = m.wire("ends", accessing & !waits);
    accessing.next(begins | (accessing & requested & waits));
    acknowledge.next(ends & requested & (is_allowed | acks_refusals));
    error.next(ends & requested & !is_allowed & !acks_refusals);

    let (reading, writing) = (m.wire("reading", ends & !writes), m.wire("writing", ends & writes));
    let number = m.wire("number", offset.resize(bits_for(registers.len() - 1)));
    let sets = |register: WordRegister| writing & in_registers & number.eq(word_register(number, register));
    let sets_mode = m.wire("sets_mode", sets(WordRegister::Mode));
    acks_refusals.set_when(sets_mode, data.field("mode_acks_refusals", mode::ACKS_REFUSALS, 1));
    refills.set_when(sets_mode, data.field("mode_refills", mode::REFILLS, 1));
    refused.set_when(sets_mode, 0);
    refused.set_when(ends & !is_allowed, 1);
    m.output("adds_steps", sets(WordRegister::MoreSteps));
    let sets_control = m.wire("sets_control", sets(WordRegister::Control));
    m.comment("A write that clears the interrupt does not reach the sequencer, which keeps its status.");
    let clears_irq = m.wire("clears_irq", data.field("control_acknowledge", control::ACKNOWLEDGE, 1));
    let control = Control {
        control_write: sets_control & !clears_irq,
        control: data.resize(CONTROL.bits()),
        steps_write: sets(WordRegister::Steps).repeat(2),
        steps_data: data.resize(STEP_BITS),
    };
    control.output(&m, "");
    let (mut base, mut bus_error) = (None, None);
    if has_memory {
        m.output("program_read", reading & in_program);
        m.output("program_write", writing & in_program);
        m.output("host_part", offset.slice(0, part_bits(chip)));
        m.output("host_instruction", offset.slice(part_bits(chip), chip.counter_bits()));
        let (line, column) =
            (offset.slice(chip.side_bits(), chip.line_bits()), offset.slice(0, chip.side_bits()));
        HostAccess { read: reading & in_data, write: writing & in_data, line, column, word: data }
            .output(&m, "data_");
    } else {
        let page = m.register_reset("base_page", unsigned(32 - PAGE_BITS), 0);
        page.set_when(sets(WordRegister::Base) & halted, data.slice(PAGE_BITS, page.bits()));
        base = Some(m.output("base", page.shifted_up(PAGE_BITS)));
        bus_error = Some(m.input("bus_error", unsigned(32)));
    }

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
            WordRegister::Base => base?,
            WordRegister::BusError => bus_error?,
        };
        Some((word_register(number, register), value.resize(32)))
    };
    let register = number.case("register", &Vec::from_iter(registers.iter().filter_map(value)), 0);
    let wb_dat_o = if has_memory {
        region.select(&[register, program_data, data_word.resize(32).as_unsigned()])
    } else {
        register
    };
    Answer { wb_dat_o, wb_ack_o: acknowledge & requested, wb_err_o: error & requested }.output(&m, "");
    let is_done = m.wire("is_done", chip_status.field("status_done", status::DONE, 1));
    m.comment(
        "The host has acknowledged the end of the last run. An acknowledgement during a run is ignored.",
    );
    let is_irq_cleared = m.register_reset("is_irq_cleared", BIT, 0);
    is_irq_cleared.set_when(sets_control, clears_irq & is_done);
    m.output("irq", is_done & !is_irq_cleared);
    m.finish_lean()
}
