//! The files that `generate` writes for someone who puts the chip in a design of their own.

mod c_driver;
mod miniature;
mod vectors;

use anyhow::Result;
use minijinja::{Value, context};

use super::{Workload, image::hertz, registers::RegisterMap, template::render};
use crate::{
    chip::{
        axi_lite_top::axi_lite_top,
        link::BYTE_ADDRESS_BITS,
        uart_top::{cycles_per_bit, uart_top},
        wishbone_top::wishbone_top,
    },
    compiler::Program,
    hdl::Definition,
    isa::{Link, host::WordRegister},
    machine,
};

const REGISTERS_HEADER: &str = include_str!("../../../rtl-templates/soc/registers.h.jinja");
const PORTS_PAGE: &str = include_str!("../../../rtl-templates/soc/ports.md.jinja");
const BENCH: &str = include_str!("../../../rtl-templates/soc/bench.v.jinja");
const FUSESOC_CORE: &str = include_str!("../../../rtl-templates/soc/fusesoc.core.jinja");

/// The path and the text of each file. `core` is the chip's own top module, whose Verilog is in `rtl/`.
///
/// Every chip gets a C driver, a FuseSoC `.core` file and a page on its ports. A chip with a Wishbone port also gets
/// tops for other buses, and a chip with on-chip RAM behind that port gets a test bench and its vectors.
pub fn files(job: Workload, program: &Program, core: &Definition) -> Result<Vec<(String, String)>> {
    let name = &program.chip.name;
    let core_files = Vec::from_iter(crate::chip::files(core).into_iter().map(|(file, _)| file));
    // The files of a top around the core, without those that are in `rtl/` already.
    let wrapper_files = |folder: &str, top: &Definition| {
        let own = crate::chip::files(top).into_iter().filter(|(file, _)| !core_files.contains(file));
        Vec::from_iter(own.map(|(file, text)| (format!("{folder}/{file}"), text)))
    };

    let mut files = Vec::new();
    if program.chip.link() == Link::Wishbone {
        files.extend(wrapper_files("bus", &axi_lite_top(name, &wishbone_top(name, core)?)?.into()));
    }
    let mut sources = Vec::from_iter(core_files.iter().map(|file| format!("rtl/{file}")));
    sources.extend(files.iter().map(|(file, _)| file.clone()));
    let values = context! { sources, top => core.name(), ..template_values(program) };

    for (file, template) in [
        (format!("{name}.h"), REGISTERS_HEADER),
        (format!("{name}_driver.h"), c_driver::HEADER),
        (format!("{name}_driver.c"), c_driver::SOURCE),
        (format!("{name}.core"), FUSESOC_CORE),
        ("ports.md".into(), PORTS_PAGE),
    ] {
        files.push((file, render(template, &values)?));
    }
    if has_ram_behind_wishbone(program) {
        files.push((format!("bench/{name}_bench.v"), render(BENCH, &values)?));
        files.push((format!("bench/{name}_vectors.txt"), vectors::vectors(job, program)?));
    }
    if let Some(cycles_per_bit) = uart_cycles_per_bit(program) {
        files.extend(wrapper_files("uart", &uart_top(name, core, cycles_per_bit)?.into()));
    }
    Ok(files)
}

/// Whether the program and the data are in RAMs on the chip, which its Wishbone port reaches.
fn has_ram_behind_wishbone(program: &Program) -> bool {
    program.chip.link() == Link::Wishbone && !program.chip.machine().has_scratchpad()
}

/// A chip gets a UART top only if its clock suits the baud rate, and the UART's addresses reach all of its memory.
fn uart_cycles_per_bit(program: &Program) -> Option<usize> {
    let is_in_reach = has_ram_behind_wishbone(program) && program.addresses.bits <= BYTE_ADDRESS_BITS;
    cycles_per_bit(program.chip.clock_mhz).filter(|_| is_in_reach)
}

fn template_values(program: &Program) -> Value {
    let Program { chip, addresses, .. } = program;
    let kind = machine::of(chip);
    let has_spi = chip.link() == Link::Spi;
    let registers = if has_spi {
        RegisterMap::of_bytes()
    } else {
        RegisterMap::of_words(WordRegister::all(chip.machine().has_scratchpad()))
    };
    let has_program_ram = has_ram_behind_wishbone(program);
    // In any other memory, the data starts where this model's program ends.
    let instructions = if has_program_ram { chip.instructions } else { program.entries.len() };
    let instruction_bytes = chip.encoding().stride();
    let hex = |number: usize| format!("0x{number:X}");
    let of_chip = context! {
        name => chip.name.clone(),
        prefix => chip.name.to_uppercase(),
        id => format!("0x{:04X}", chip.id()),
        has_spi,
        has_pmod => kind.has_device(),
        has_program_ram,
        has_bench => has_program_ram,
        has_uart => uart_cycles_per_bit(program).is_some(),
        address_bits => addresses.word_address_bits(),
        bus_bits => chip.machine().bus_bits(),
        program_address => hex(addresses.program),
        program_bytes => hex(instructions * instruction_bytes),
        instructions,
        instruction_bytes,
        data_address => hex(addresses.data),
        data_bytes => hex(addresses.data_bytes),
        memory_bytes => hex(addresses.data + addresses.data_bytes),
        word_bits => chip.word_bits,
        side => chip.side,
        element_bytes => addresses.element_stride(),
        lines => chip.lines,
        queue => chip.queue,
        most_saturations => (1u64 << chip.sequencer.saturation_bits) - 1,
        clock_mhz => chip.clock_mhz.to_string(),
        lowest_clock_mhz => kind.lowest_clock_mhz(chip).to_string(),
        lowest_clock_hz => hertz(kind.lowest_clock_mhz(chip)),
        whole_bursts_mhz => kind.whole_bursts_mhz(chip).to_string(),
        whole_bursts_hz => hertz(kind.whole_bursts_mhz(chip)),
    };
    context! { ..of_chip, ..registers.template_values(), ..c_driver::template_values() }
}
