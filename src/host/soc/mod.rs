//! What `generate` writes for whoever puts the chip in a design of their own.

mod miniature;
mod vectors;

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::{Slot, Workload};
use crate::{
    chip::{
        axi_lite_top::axi_lite_top,
        link::BYTE_ADDRESS_BITS,
        uart_top::{cycles_per_bit, uart_top},
        wishbone_top::wishbone_top,
    },
    compiler::Program,
    hdl::{Definition, snake_case},
    isa::{
        AddressMap, Link, SlotLine,
        host::{BAUD, ByteRegister, PROTOCOL, WRITE, WordRegister, control, mode, status},
    },
    machine,
};

const HEADER: &str = include_str!("../../../rtl-templates/soc/registers.h.jinja");
const PORTS: &str = include_str!("../../../rtl-templates/soc/ports.md.jinja");
const BENCH: &str = include_str!("../../../rtl-templates/soc/bench.v.jinja");
const DRIVER_HEADER: &str = include_str!("../../../rtl-templates/soc/driver.h.jinja");
const DRIVER: &str = include_str!("../../../rtl-templates/soc/driver.c.jinja");
const FUSESOC: &str = include_str!("../../../rtl-templates/soc/fusesoc.core.jinja");

/// A C driver, a FuseSoC core and a page on the ports. With a Wishbone port also tops for other buses; and with
/// on-chip RAM a bench with its vectors. `core` is the design in `rtl/`.
pub fn files(job: Workload, program: &Program, core: &Definition) -> Result<Vec<(String, String)>> {
    let (chip, name) = (&program.chip, &program.chip.name);
    let rtl = Vec::from_iter(crate::chip::files(core).into_iter().map(|(file, _)| file));
    let beside = |folder: &str, top: &Definition| {
        let own = crate::chip::files(top).into_iter().filter(|(file, _)| !rtl.contains(file));
        Vec::from_iter(own.map(|(file, text)| (format!("{folder}/{file}"), text)))
    };
    let has_words = chip.link() == Link::Wishbone;
    let mut files = if has_words {
        beside("bus", &axi_lite_top(name, &wishbone_top(name, core)?)?.into())
    } else {
        Vec::new()
    };
    let sources =
        rtl.iter().map(|file| format!("rtl/{file}")).chain(files.iter().map(|(file, _)| file.clone()));
    let has_bench = has_words && !chip.machine().has_scratchpad();
    let facts = context! { sources => Vec::from_iter(sources), has_bench, ..facts(program, core.name()) };

    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let pages = [
        (format!("{name}.h"), HEADER),
        (format!("{name}_driver.h"), DRIVER_HEADER),
        (format!("{name}_driver.c"), DRIVER),
        (format!("{name}.core"), FUSESOC),
        ("ports.md".into(), PORTS),
    ];
    for (file, template) in
        pages.into_iter().chain(has_bench.then(|| (format!("bench/{name}_bench.v"), BENCH)))
    {
        files.push((file, environment.render_str(template, facts.clone())?.trim_end().to_owned() + "\n"));
    }
    if has_bench {
        files.push((format!("bench/{name}_vectors.txt"), vectors::vectors(job, program)?));
    }
    if let Some(cycles_per_bit) = uart_cycles_per_bit(program).filter(|_| has_words) {
        files.extend(beside("uart", &uart_top(name, core, cycles_per_bit)?.into()));
    }
    Ok(files)
}

/// There is no UART top if the clock does not suit its rate, or if its addresses do not reach all of the memory.
fn uart_cycles_per_bit(program: &Program) -> Option<usize> {
    cycles_per_bit(program.chip.clock_mhz)
        .filter(|_| program.addresses.bits <= BYTE_ADDRESS_BITS && !program.chip.machine().has_scratchpad())
}

fn facts(program: &Program, top: &str) -> Value {
    use ByteRegister::*;
    let Program { chip, addresses, .. } = program;
    let constant = |register: &dyn std::fmt::Debug| snake_case(&register).to_uppercase();
    let word_registers = WordRegister::all(chip.machine().has_scratchpad())
        .iter()
        .map(|&register| (constant(&register), register as usize * AddressMap::WORD_BYTES));
    let byte_registers = [
        IdLow,
        IdHigh,
        Control,
        ReadDelay,
        StepsLow,
        StepsHigh,
        SaturationsLow,
        SaturationsHigh,
        AddressLow,
        AddressMiddle,
        AddressHigh,
        Data,
        SpiCommand,
        QuadCommand,
        Protocol,
    ];
    let hex = |number: usize| format!("0x{number:X}");
    let stride = chip.encoding().stride();
    let bits = [
        ("CONTROL_START", control::START),
        ("CONTROL_FORWARD_ONLY", control::FORWARD_ONLY),
        ("CONTROL_REWIND", control::REWIND),
        ("CONTROL_NEWEST", control::NEWEST),
        ("CONTROL_ACKNOWLEDGE", control::ACKNOWLEDGE),
        ("MODE_ACKS_REFUSALS", mode::ACKS_REFUSALS),
        ("MODE_REFILLS", mode::REFILLS),
        ("MODE_REFUSED", mode::REFUSED),
        ("STATUS_BUSY", status::BUSY),
        ("STATUS_DONE", status::DONE),
        ("STATUS_FAULT", status::FAULT),
    ];
    context! {
        name => chip.name.clone(),
        prefix => chip.name.to_uppercase(),
        top,
        has_spi => chip.link() == Link::Spi,
        has_pmod => machine::of(chip).has_device(),
        id => format!("0x{:04X}", chip.id()),
        protocol => hex(PROTOCOL.into()),
        write_bit => hex(WRITE.into()),
        word_registers => pairs(word_registers),
        byte_registers => pairs(byte_registers.map(|register| (constant(&register), register as u8))),
        bits => pairs(bits),
        address_bits => chip.machine().bus_bits().map_or(addresses.word_address_bits(), |_| WordRegister::all(chip.machine().has_scratchpad()).len().ilog2()),
        bus_bits => chip.machine().bus_bits(),
        refills => chip.sequencer.adds_steps,
        program_address => hex(addresses.program),
        program_bytes => hex(chip.instructions * stride),
        instructions => chip.instructions,
        instruction_bytes => stride,
        data_address => hex(addresses.data),
        data_bytes => hex(addresses.data_bytes),
        word_bits => chip.word_bits,
        side => chip.side,
        element_bytes => addresses.element_stride(),
        slot_mark => hex(Slot::MARK as usize),
        ends_step => 1 << SlotLine::ENDS_STEP_BIT,
        lines => chip.lines,
        queue => chip.queue,
        clock_mhz => chip.clock_mhz.to_string(),
        lowest_clock_mhz => machine::of(chip).lowest_clock_mhz(chip).to_string(),
        keeps_keys => chip.sequencer.keeps_keys,
        has_uart => uart_cycles_per_bit(program).is_some(),
        baud => BAUD,
    }
}

fn pairs(items: impl IntoIterator<Item = (impl Into<Value>, impl Into<Value>)>) -> Vec<Value> {
    items.into_iter().map(|(name, number)| vec![name.into(), number.into()].into()).collect()
}
