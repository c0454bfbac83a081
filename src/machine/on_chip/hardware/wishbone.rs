//! The host's port: a Wishbone B4 classic slave, 32 bits wide.
//!
//! Through it the host reaches the chip's registers and, unless the chip is a bus master, the RAMs of the
//! program and the data. A *run* lasts from the host's start until the chip halts, and a *step* is one update
//! of the weights.

use super::{banks::HostAccess, program_memory::part_bits};
use crate::{
    chip::{
        bus_ports::AXI_ADDRESS,
        ports::{Answer, BUS_WORD, CONTROL, Control, Progress, Request, word_register},
    },
    hdl::{BIT, Error, Module, Signal, bits_for, bundle, concat, ports, signed, unsigned},
    isa::{
        Core,
        host::{PAGE_BITS, PROTOCOL, STEP_BITS, WordRegister, control, mode, status},
    },
    machine::on_chip::regions::address_map,
};

/// The top bits of an address choose one of these regions.
const REGION_BITS: u32 = 2;
const REGISTERS_REGION: u32 = 0;
const PROGRAM_REGION: u32 = 1;
const DATA_REGION: u32 = 2;

/// What the host can address through the port.
#[derive(Clone, Copy)]
pub enum Reach<'c> {
    /// The registers, and this chip's RAMs of the program and of the data.
    RegistersAndMemory(&'c Core),
    /// The registers alone, among them those of a bus master.
    Registers,
}

impl<'c> Reach<'c> {
    fn has_memory(self) -> bool {
        matches!(self, Self::RegistersAndMemory(_))
    }

    fn chip(self) -> &'c Core {
        let Self::RegistersAndMemory(chip) = self else {
            unreachable!("only the RAMs' ports ask for their chip")
        };
        chip
    }

    fn registers(self) -> &'static [WordRegister] {
        WordRegister::all(!self.has_memory())
    }
}

bundle! {
    /// The host's access to 32 bits of an instruction.
    ProgramAccess(chip: &Core) {
        program_read: BIT;
        program_write: BIT;
        /// The number of the 32-bit part within instruction number `host_instruction`.
        host_part: unsigned(part_bits(chip));
        host_instruction: unsigned(chip.counter_bits());
    }
}

ports! {
    parameters(reach: Reach);
    inputs request: Request(address_bits(reach));
    inputs progress: Progress(BUS_WORD.bits());
    /// What the program memory and the data memory have read for the host.
    input program_data: BUS_WORD, if reach.has_memory();
    input host_word: signed(reach.chip().word_bits), if reach.has_memory();
    /// The core uses the data memory in this cycle, so a write by the host must wait.
    input is_occupied: BIT, if reach.has_memory();
    /// The host adds `steps_data` to the steps that are left.
    output adds_steps: BIT;
    outputs control: Control();
    outputs program: ProgramAccess(reach.chip()), if reach.has_memory();
    /// The host's access to one element of the data memory. `data_word` also carries a write to the program.
    outputs data: HostAccess(reach.chip()), prefix "data_", if reach.has_memory();
    /// The address at which the chip's part of the system's memory starts.
    output base: AXI_ADDRESS, if !reach.has_memory();
    /// The bytes of memory from `base` on that the host gives to the chip.
    output limit: AXI_ADDRESS, if !reach.has_memory();
    /// The address of this run's first error response, with bit 0 set. It is zero if there was none.
    input bus_error: AXI_ADDRESS, if !reach.has_memory();
    outputs answer: Answer();
    output irq: BIT;
}

/// The width of the port's address, which counts words.
pub fn address_bits(reach: Reach) -> u32 {
    match reach.has_memory() {
        true => address_map(reach.chip()).word_address_bits(),
        false => bits_for(reach.registers().len() - 1),
    }
}

/// `name` starts the module's name, and `id` is the chip's ID.
pub fn wishbone(name: &str, id: u16, reach: Reach) -> Result<Unit, Error> {
    let about_memory = match reach.has_memory() {
        true => {
            "\nThe top two address bits choose the registers (0), the program (1) or the data (2). The port \
             refuses an address that holds nothing, and the memories while the chip is busy. A refusal \
             raises wb_err_o. The mode register can allow writes of data during a run, and can have \
             refusals acknowledged instead."
        }
        false => "",
    };
    let m = Module::new(
        format!("{name}_wishbone"),
        format!(
            "A Wishbone B4 classic slave with 32-bit data. It answers in the third cycle of an \
             access.{about_memory}"
        ),
    );
    let ports = Ports::declare(&m, reach);
    let Ports { request, progress, .. } = ports;
    let registers = reach.registers();

    let accessing = m.register_reset("accessing", BIT, 0);
    let acknowledge = m.register_reset("acknowledge", BIT, 0);
    let error = m.register_reset("error", BIT, 0);
    let requested = m.wire("requested", request.wb_cyc_i & request.wb_stb_i);
    let begins = m.wire("begins", requested & !accessing & !acknowledge & !error);
    let address = m.delay_when("address", begins, request.wb_adr_i);
    let data = m.delay_when("data", begins, request.wb_dat_i);
    let writes = m.delay_when("writes", begins, request.wb_we_i);

    // What the address reaches. A port with no memory behind it refuses nothing.
    let offset_bits = if reach.has_memory() { address.bits() - REGION_BITS } else { address.bits() };
    let region = reach.has_memory().then(|| m.wire("region", address.slice(offset_bits, REGION_BITS)));
    let offset = address.slice(0, offset_bits);
    let halted = !progress.is_busy();
    m.comment("The three bits of the mode register.");
    let acks_refusals = m.register_reset("acks_refusals", BIT, 0);
    let refills = m.register_reset("refills", BIT, 0);
    let refused = m.register_reset("refused", BIT, 0);
    let target = match region {
        Some(region) => Destination::decode(reach.chip(), region, offset, halted, refills & writes),
        None => Destination { registers: m.high(), program: m.low(), data: m.low(), is_allowed: m.high() },
    };

    let waits = ports.is_occupied.map_or(m.low(), |is_occupied| target.data & is_occupied);
    let ends = m.wire("ends", accessing & !waits);
    accessing.next(begins | (accessing & requested & waits));
    acknowledge.next(ends & requested & (target.is_allowed | acks_refusals));
    error.next(ends & requested & !target.is_allowed & !acks_refusals);

    // Writes to the registers, and accesses to the memories.
    let reading = m.wire("reading", ends & !writes);
    let writing = m.wire("writing", ends & writes);
    let number = m.wire("number", offset.resize(bits_for(registers.len() - 1)));
    let sets =
        |register: WordRegister| writing & target.registers & number.eq(word_register(number, register));
    let sets_mode = m.wire("sets_mode", sets(WordRegister::Mode));
    acks_refusals.set_when(sets_mode, data.field("mode_acks_refusals", mode::ACKS_REFUSALS, 1));
    refills.set_when(sets_mode, data.field("mode_refills", mode::REFILLS, 1));
    refused.set_when(sets_mode, 0);
    refused.set_when(ends & !target.is_allowed, 1);
    ports.adds_steps.drive(sets(WordRegister::MoreSteps));
    let sets_control = m.wire("sets_control", sets(WordRegister::Control));
    m.comment("A write that clears the interrupt does not reach the sequencer, which keeps its status.");
    let clears_irq = m.wire("clears_irq", data.field("control_acknowledge", control::ACKNOWLEDGE, 1));
    ports.control.drive(Control {
        control_write: sets_control & !clears_irq,
        control: data.resize(CONTROL.bits()),
        steps_write: sets(WordRegister::Steps).repeat(2),
        steps_data: data.resize(STEP_BITS),
    });
    if let Some(port) = ports.program {
        let chip = reach.chip();
        port.drive(ProgramAccess {
            program_read: reading & target.program,
            program_write: writing & target.program,
            host_part: offset.slice(0, part_bits(chip)),
            host_instruction: offset.slice(part_bits(chip), chip.counter_bits()),
        });
    }
    if let Some(port) = ports.data {
        let chip = reach.chip();
        port.drive(HostAccess {
            read: reading & target.data,
            write: writing & target.data,
            line: offset.slice(chip.side_bits(), chip.line_bits()),
            column: offset.slice(0, chip.side_bits()),
            word: data,
        });
    }
    let base = ports.base.map(|port| {
        let page = m.register_reset("base_page", unsigned(AXI_ADDRESS.bits() - PAGE_BITS), 0);
        page.set_when(sets(WordRegister::Base) & halted, data.slice(PAGE_BITS, page.bits()));
        port.drive(page.shifted_up(PAGE_BITS))
    });
    let limit = ports.limit.map(|port| {
        let limit = m.register_reset("limit", AXI_ADDRESS, 0);
        limit.set_when(sets(WordRegister::Limit) & halted, data);
        port.drive(limit)
    });

    // Reads.
    let id =
        concat(&[m.parameter("protocol", unsigned(8), PROTOCOL), m.parameter("chip_id", unsigned(16), id)]);
    let arm = |&register: &WordRegister| {
        let value = match register {
            WordRegister::Id => id,
            WordRegister::Control => progress.status,
            WordRegister::Steps => progress.steps,
            WordRegister::Saturations => progress.saturations,
            WordRegister::Mode => concat(&[refused, refills, acks_refusals]),
            WordRegister::MoreSteps => return None,
            WordRegister::Base => base?,
            WordRegister::BusError => ports.bus_error?,
            WordRegister::Limit => limit?,
        };
        Some((word_register(number, register), value.resize(BUS_WORD.bits())))
    };
    let register = number.case("register", &Vec::from_iter(registers.iter().filter_map(arm)), 0);
    let wb_dat_o = match (region, ports.program_data, ports.host_word) {
        (Some(region), Some(program_data), Some(host_word)) => {
            region.select(&[register, program_data, host_word.resize(BUS_WORD.bits()).as_unsigned()])
        }
        _ => register,
    };
    ports.answer.drive(Answer { wb_dat_o, wb_ack_o: acknowledge & requested, wb_err_o: error & requested });
    let is_done = m.wire("is_done", progress.status.field("status_done", status::DONE, 1));
    m.comment(
        "The host has acknowledged the end of the last run. An acknowledgement during a run is ignored.",
    );
    let is_irq_cleared = m.register_reset("is_irq_cleared", BIT, 0);
    is_irq_cleared.set_when(sets_control, clears_irq & is_done);
    ports.irq.drive(is_done & !is_irq_cleared);
    ports.finish()
}

/// What an access reaches. An access that is refused reaches nothing.
struct Destination<'m> {
    registers: Signal<'m>,
    program: Signal<'m>,
    data: Signal<'m>,
    is_allowed: Signal<'m>,
}

impl<'m> Destination<'m> {
    /// `is_refill` says that the access is a write, and that the mode allows writes of data during a run.
    fn decode(
        chip: &Core,
        region: Signal<'m>,
        offset: Signal<'m>,
        halted: Signal<'m>,
        is_refill: Signal<'m>,
    ) -> Self {
        let m = region.module();
        // A region that fills its range of addresses needs no comparison.
        let is_below = |name, words: usize| match words >> offset.bits() {
            0 => offset.lt(m.parameter(name, offset.ty(), words as u64)),
            _ => m.high(),
        };
        let register_words = Reach::RegistersAndMemory(chip).registers().len();
        let registers = m.wire(
            "in_registers",
            region.is("region_registers", REGISTERS_REGION) & is_below("register_words", register_words),
        );
        let program_words = chip.instructions << part_bits(chip);
        let program = m.wire(
            "in_program",
            region.is("region_program", PROGRAM_REGION) & is_below("program_words", program_words) & halted,
        );
        let data = m.wire(
            "in_data",
            region.is("region_data", DATA_REGION)
                & is_below("data_words", chip.lines * chip.side)
                & (halted | is_refill),
        );
        Self { registers, program, data, is_allowed: m.wire("is_allowed", registers | program | data) }
    }
}
