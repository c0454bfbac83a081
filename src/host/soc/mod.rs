//! The files that `generate` writes for someone who puts the chip in a design of their own.

mod c_driver;
mod dense_vectors;
mod fixed_vectors;
mod miniature;
mod vectors;

use anyhow::Result;
use minijinja::{Value, context};

pub(super) use self::c_driver::capitals;
use self::miniature::BenchRun;
use super::{Workload, dram, image::hertz, registers::RegisterMap, template::render};
use crate::{
    chip::{
        axi_lite_top::axi_lite_top,
        link::BYTE_ADDRESS_BITS,
        uart_top::{cycles_per_bit, uart_top},
        wishbone_top::wishbone_top,
    },
    compiler::FixedProgram,
    hdl::Definition,
    isa::{Link, dense::INSTRUCTION_BYTES, host::WordRegister},
    machine::{self, Program, dense::DenseProgram},
};

const REGISTERS_HEADER: &str = include_str!("../../../rtl-templates/soc/registers.h.jinja");
const PORTS_PAGE: &str = include_str!("../../../rtl-templates/soc/ports.md.jinja");
const BENCH: &str = include_str!("../../../rtl-templates/soc/bench.v.jinja");
const FUSESOC_CORE: &str = include_str!("../../../rtl-templates/soc/fusesoc.core.jinja");

/// The path and the text of each file. `core` is the chip's own top module, whose Verilog is in `rtl/`.
///
/// Every chip gets a C header, a C driver, a FuseSoC `.core` file and a page on its ports. A chip
/// with a Wishbone port also gets tops for other buses, and a test bench with its vectors.
pub fn files(job: Workload, program: &Program, core: &Definition) -> Result<Vec<(String, String)>> {
    let chip = program.chip();
    let name = chip.name();
    let has_wishbone = chip.link() == Link::Wishbone;
    let core_files = Vec::from_iter(crate::chip::files(core).into_iter().map(|(file, _)| file));
    // The files of a top around the core, without those that are in `rtl/` already.
    let wrapper_files = |folder: &str, top: &Definition| {
        let own = crate::chip::files(top).into_iter().filter(|(file, _)| !core_files.contains(file));
        Vec::from_iter(own.map(|(file, text)| (format!("{folder}/{file}"), text)))
    };

    let mut files = Vec::new();
    if has_wishbone {
        files.extend(wrapper_files("bus", &axi_lite_top(name, &wishbone_top(name, core)?)?.into()));
    }
    let mut sources = Vec::from_iter(core_files.iter().map(|file| format!("rtl/{file}")));
    sources.extend(files.iter().map(|(file, _)| file.clone()));
    if let Some(cycles_per_bit) = program.fixed().and_then(uart_cycles_per_bit) {
        files.extend(wrapper_files("uart", &uart_top(name, core, cycles_per_bit)?.into()));
    }
    files.extend(driver_files(program, name)?);
    let values = context! { sources, ..template_values(program, name) };
    for (file, template) in [(format!("{name}.core"), FUSESOC_CORE), ("ports.md".into(), PORTS_PAGE)] {
        files.push((file, render(template, &values)?));
    }
    if has_wishbone {
        files.extend(bench_files(job, program, values)?);
    }
    Ok(files)
}

/// The name and the text of the C driver and its two headers. Their identifiers start with `name`.
pub fn driver_files(program: &Program, name: &str) -> Result<Vec<(String, String)>> {
    let source = if program.fixed().is_some() { c_driver::FIXED_SOURCE } else { c_driver::DENSE_SOURCE };
    let values = template_values(program, name);
    let templates = [(".h", REGISTERS_HEADER), ("_driver.h", c_driver::HEADER), ("_driver.c", source)];
    templates
        .into_iter()
        .map(|(ending, template)| Ok((format!("{name}{ending}"), render(template, &values)?)))
        .collect()
}

/// The bench, its vectors, and for a chip on AXI the model of its memory.
fn bench_files(job: Workload, program: &Program, values: Value) -> Result<Vec<(String, String)>> {
    let chip = program.chip();
    let name = chip.name();
    let run = BenchRun::new(job, program)?;
    let mut files = Vec::new();
    let mut wiring = dram::Wiring::default();
    let vectors = match &run.program {
        Program::Fixed(program) => fixed_vectors::vectors(&run, program)?,
        Program::Dense(chip, program) => {
            let module = format!("{name}_dram");
            wiring =
                dram::wiring(&module, "reset", chip.core().bus_bits, chip.cores(), program.memory_bytes())?;
            files.push((format!("bench/{module}.v"), standalone_dram(&module)));
            dense_vectors::vectors(&run, chip.id(), program)?
        }
    };
    let values = context! { dram => wiring.instance, dram_ports => wiring.chip_ports, ..values };
    files.push((format!("bench/{name}_bench.v"), render(BENCH, &values)?));
    files.push((format!("bench/{name}_vectors.txt"), vectors));
    Ok(files)
}

/// The model of the system's memory, as the `module` of a bench that runs without tapegrad. Like the chip's files it
/// sets no timescale, and a breach of the protocol is an error.
fn standalone_dram(module: &str) -> String {
    dram::MODEL
        .replace("`timescale 1ps / 1ps", "// verilator lint_off TIMESCALEMOD\n// verilator lint_off WIDTH")
        .replace("module dram #", &format!("module {module} #"))
        .replace("dram_port", &format!("{module}_port"))
        .replace("$finish", "$fatal(1)")
}

/// A chip gets a UART top only if its clock suits the baud rate, and the UART's addresses reach all of its memory.
fn uart_cycles_per_bit(program: &FixedProgram) -> Option<usize> {
    let is_in_reach = program.chip.link() == Link::Wishbone && program.addresses.bits <= BYTE_ADDRESS_BITS;
    cycles_per_bit(program.chip.clock_mhz).filter(|_| is_in_reach)
}

fn hex(number: usize) -> String {
    format!("0x{number:X}")
}

/// The values for the templates, in which identifiers start with `name`.
fn template_values(program: &Program, name: &str) -> Value {
    let chip = program.chip();
    let has_spi = chip.link() == Link::Spi;
    let registers = if has_spi {
        RegisterMap::of_bytes()
    } else {
        RegisterMap::of_words(WordRegister::all(chip.is_on_axi()))
    };
    let of_chip = context! {
        name,
        prefix => name.to_uppercase(),
        top => chip.top_name(),
        id => format!("0x{:04X}", chip.id()),
        has_spi,
        has_pmod => chip.simulation().has_device(),
        has_bench => !has_spi,
        address_bits => program.word_address_bits(),
        bus_bits => chip.bus_bits(),
        cores => chip.cores(),
        instruction_bytes => program.instruction_bytes(),
        queue => program.queue_slots(),
        most_saturations => chip.most_saturations(),
        clock_mhz => chip.clock_mhz().to_string(),
    };
    let of_kind = match program {
        Program::Fixed(program) => fixed_values(program),
        Program::Dense(_, program) => dense_values(program),
    };
    context! { ..of_chip, ..of_kind, ..registers.template_values(), ..c_driver::template_values() }
}

fn fixed_values(program: &FixedProgram) -> Value {
    let FixedProgram { chip, addresses, .. } = program;
    let kind = machine::of(chip);
    let has_program_ram = chip.link() == Link::Wishbone;
    // In any other memory, the data starts where this model's program ends.
    let instructions = if has_program_ram { chip.instructions } else { program.entries.len() };
    context! {
        has_program_ram,
        has_uart => uart_cycles_per_bit(program).is_some(),
        program_address => hex(addresses.program),
        program_bytes => hex(instructions * chip.encoding().stride()),
        instructions,
        data_address => hex(addresses.data),
        data_bytes => hex(addresses.data_bytes),
        memory_bytes => hex(addresses.data + addresses.data_bytes),
        word_bits => chip.word_bits,
        side => chip.side,
        element_bytes => addresses.element_stride(),
        lines => chip.lines,
        lowest_clock_mhz => kind.lowest_clock_mhz(chip).to_string(),
        lowest_clock_hz => hertz(kind.lowest_clock_mhz(chip)),
        whole_bursts_mhz => kind.whole_bursts_mhz(chip).to_string(),
        whole_bursts_hz => hertz(kind.whole_bursts_mhz(chip)),
    }
}

fn dense_values(program: &DenseProgram) -> Value {
    context! {
        has_program_ram => false,
        program_address => hex(0),
        program_bytes => hex(program.entries.len() * INSTRUCTION_BYTES),
        data_address => hex(program.queue.address),
        data_bytes => hex(program.memory_bytes() - program.queue.address),
        memory_bytes => hex(program.memory_bytes()),
    }
}
