//! Estimates area and energy. The generated design is counted as one-bit parts (its *census*), and each count is
//! multiplied by a factor. `make calibrate-estimate` fits the factors.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::{
    fpga::Resources,
    hdl::{
        Definition,
        census::{Census, Counted, LogicPart, census},
    },
    machine::{Chip, Cycles, RamInstance, rams},
    process::{Process, RamMacro},
};

/// The census of each unit, or main module, of the chip. Units have the names that `synth` gives them.
pub type UnitParts = BTreeMap<String, Census>;

/// What a chip is made of.
#[derive(Clone)]
pub struct ChipParts {
    pub units: UnitParts,
    /// The RAMs of a dense core's short queues, if they are made of flip-flops. `units` leaves them out.
    pub queue_rams: Census,
    pub on_ecp5: Resources,
}

pub fn count_parts(chip: &Chip) -> Result<ChipParts> {
    let top = chip.build()?;
    let mut instances = census(&top);
    let mut units = UnitParts::new();
    for Counted { path, definition, parts, .. } in &mut instances {
        let unit = path.iter().find(|name| !name.starts_with("core")).map_or("glue", String::as_str);
        for (&part, count) in parts.get_or_insert_with(|| hand_written(definition)).iter() {
            *units.entry(unit.into()).or_default().entry(part).or_default() += count;
        }
    }
    Ok(ChipParts { units, queue_rams: queue_rams(&top), on_ecp5: Resources::estimate(&top, &instances) })
}

/// Each bit of a queue's RAM, and of its output, is a flip-flop with an enable. A tree of multiplexers picks a word.
fn queue_rams(top: &Definition) -> Census {
    let mut census = Census::new();
    for RamInstance { words, word_bits, .. } in rams(top).into_iter().filter(|ram| ram.is_queue) {
        let registers = [(LogicPart::FlipFlops, words + 1), (LogicPart::Muxes, words + 1)];
        for (part, per_bit) in registers.into_iter().chain([(LogicPart::SelectorMuxes, words - 1)]) {
            *census.entry(part).or_default() += (per_bit * word_bits) as u64;
        }
    }
    census
}

/// The census of a module that is written in Verilog by hand. A latch file has one latch for each bit of its
/// `words` port, and one clock gate for each bit of `write`. The only other such module is the RAM, whose area is
/// counted apart from the logic's.
fn hand_written(definition: &Definition) -> Census {
    let width =
        |name| definition.ports().iter().find(|port| port.name == name).map(|port| u64::from(port.ty.bits()));
    match (width("words"), width("write")) {
        (Some(bits), Some(words)) => [(LogicPart::Latches, bits), (LogicPart::ClockGates, words)].into(),
        _ => Census::new(),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Factors {
    area_um2: BTreeMap<LogicPart, f64>,
    energy_fj: Energies,
    layout: LayoutFactors,
}

/// The factors for the energy of a netlist that has no layout yet, in femtojoules a cycle.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Energies {
    /// For each flip-flop and clock gate, in every cycle.
    clocked: f64,
    /// For each um^2 of logic, in a cycle in which the multipliers work.
    working_um2: f64,
    /// For each um^2 of RAM macros, in every cycle.
    #[serde(default)]
    macro_um2: f64,
}

/// What a layout adds to that energy.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LayoutFactors {
    /// The clock tree's femtojoules in every cycle, for each flip-flop and clock gate that it reaches.
    clock_tree_fj: f64,
    /// The logic's energy with its routed wires and their buffers, as a multiple of its energy without them.
    wires: f64,
}

impl Factors {
    pub fn of(process: &Process) -> Self {
        toml::from_str(process.factors).expect("the factors are part of the source")
    }

    pub fn area_um2(&self, parts: &Census) -> f64 {
        parts.iter().map(|(part, &count)| self.area_um2[part] * count as f64).sum::<f64>().round()
    }

    pub fn energy_nj(&self, units: &UnitParts, macros: &[&RamMacro], cycles: Cycles) -> f64 {
        let clocked = units
            .values()
            .flatten()
            .filter(|(part, _)| matches!(part, LogicPart::FlipFlops | LogicPart::ClockGates));
        let clocked: u64 = clocked.map(|(_, count)| count).sum();
        let area_um2: f64 = units.values().map(|parts| self.area_um2(parts)).sum();
        let flip_flops = self.energy_fj.clocked * clocked as f64 * cycles.total();
        let gates = self.energy_fj.working_um2 * area_um2 * cycles.arithmetic;
        let clock_tree = self.layout.clock_tree_fj * clocked as f64 * cycles.total();
        let in_macros = self.energy_fj.macro_um2 * RamMacro::total_um2(macros) * cycles.total();
        (self.layout.wires * (flip_flops + gates) + clock_tree + in_macros) / 1e6
    }
}
