//! `estimate`: speed, area, energy and price, from the compiled program and the generated design alone.

mod area;

use std::{collections::BTreeMap, fmt, sync::Mutex};

use anyhow::Result;
use serde::Serialize;

use crate::{
    asic::misfit,
    config::{Config, ProcessName},
    data::{Dataset, Example},
    fpga::Resources,
    graph::Graph,
    isa::Link,
    machine::{self, Chip, Cycles, Program, compile_for_estimate, dense::Buses},
    process::{self, RamMacro, ShuttleTiles, TileContents},
};

/// The lengths of a run's examples are sampled from this many of its first ones.
const MOST_EXAMPLES: u64 = 20_000;

/// What a chip costs, and how fast it trains. It serialises as `tapegrad estimate --json` prints.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    pub parameters: u64,
    /// How much of the chip's memory the program, the model and its examples need.
    pub memory_bytes: usize,
    /// Those of all cores together.
    pub multipliers: usize,
    pub cores: usize,
    pub clock_mhz: f64,
    /// Several cores each have a bus of their own here.
    pub cycles_per_token: f64,
    /// With several cores: the same if they share one bus.
    pub cycles_per_token_on_one_bus: Option<f64>,
    /// The shares of `cycles_per_token` that go to arithmetic, memory and latency.
    pub cycle_shares: Cycles,
    pub limit: Limit,
    /// Useful multiply-adds over `cycles * multipliers`.
    pub utilization: f64,
    pub tokens_per_second: f64,
    pub examples_per_second: f64,
    /// The time that the chip takes for all of `train.steps`.
    pub train_seconds: f64,
    /// The area of the logic, without RAM.
    pub area_um2: f64,
    pub units: BTreeMap<String, f64>,
    /// How many one-bit parts of each kind each of the chip's main modules has.
    pub parts: area::UnitParts,
    pub ram_bits: usize,
    /// What the RAMs of a dense core's short queues would add to `area_um2` as flip-flops. They are a part of
    /// `ram_bits` that is too small for a process's macros.
    pub queue_area_um2: f64,
    /// The name of each RAM macro, if the process has macros.
    pub macros: Vec<&'static str>,
    pub macro_area_um2: f64,
    /// What the chip takes of an ECP5 after synthesis.
    #[serde(flatten)]
    pub on_ecp5: Resources,
    /// The smallest FPGA that `synth` knows and that holds all of the chip, if there is one.
    pub fpga: Option<&'static str>,
    /// The same as `fpga`.
    pub fpga_for_ram: Option<&'static str>,
    pub energy_nj_per_token: f64,
    pub power_mw: f64,
    pub energy_includes_memory: bool,
    /// The energy of a PSRAM or a DRAM, which `energy_nj_per_token` and `power_mw` leave out.
    pub external_energy_nj_per_token: Option<f64>,
    /// The smallest Tiny Tapeout size that holds the chip. `None` if none does, or if the chip has a bus port.
    pub tiles: Option<String>,
    pub price_eur: Option<u32>,
    /// Why the chip does not fit `tapeout.tiles`, if it is a Tiny Tapeout chip and does not.
    #[serde(skip)]
    pub misfit: Option<String>,
    #[serde(skip)]
    pub(crate) process: ProcessName,
    #[serde(skip)]
    pub(crate) link: Link,
}

/// Whether arithmetic, memory or latency takes the largest share of the cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Arithmetic,
    Memory,
    Latency,
}

/// Makes estimates. It caches each chip's counts of one-bit parts, since counting them is most of an estimate's work.
#[derive(Default)]
pub struct Estimator(Mutex<BTreeMap<String, area::ChipParts>>);

impl Estimator {
    /// Estimates `config`'s training run on the `existing` chip, or else on the chip that the config describes.
    /// `dataset` must have been loaded for `config`.
    pub fn estimate(&self, config: &Config, dataset: &Dataset, existing: Option<&Chip>) -> Result<Estimate> {
        let graph = Graph::new(config)?;
        let program = compile_for_estimate(config, &graph, existing)?;
        let chip = program.chip();
        let key = machine::to_toml(&chip)?;
        let known = || self.0.lock().expect("no holder of the lock panics");
        let parts = known().get(&key).cloned();
        let parts = parts.map_or_else(|| area::count_parts(&chip), Ok)?;
        known().insert(key, parts.clone());
        Ok(estimate(config, dataset, &graph, &program, parts))
    }
}

fn estimate(
    config: &Config,
    dataset: &Dataset,
    graph: &Graph,
    program: &Program,
    area::ChipParts { units: parts, queue_rams, on_ecp5 }: area::ChipParts,
) -> Estimate {
    let chip = &program.chip();
    let batch = config.train.batch;
    let process = process::of(chip.process());
    let lengths = first_lengths(config, dataset);
    let tokens = lengths.iter().sum::<usize>() as f64;
    let tokens_per_example = tokens / lengths.len() as f64;
    let mut of_length = BTreeMap::new();
    let useful = |&length: &usize| {
        *of_length.entry(length).or_insert_with(|| graph.useful_multiply_adds(length) as f64)
    };
    let multiply_adds = lengths.iter().map(useful).sum::<f64>() / tokens;

    let tokens_per_step = tokens_per_example * batch as f64;
    let per_step = program.mean_step_cycles(&lengths, batch, Buses::OneEach);
    let on_one_bus = (chip.cores() > 1).then(|| program.mean_step_cycles(&lengths, batch, Buses::OneShared));
    let per_token = per_step * (1.0 / tokens_per_step);
    let cycles_per_token = per_token.total();
    let hertz = chip.clock_mhz() * 1e6;

    let factors = area::Factors::of(process);
    let units: BTreeMap<_, _> =
        parts.iter().map(|(unit, parts)| (unit.clone(), factors.area_um2(parts))).collect();
    let area_um2 = units.values().sum();
    let macros = chip.macro_kinds();
    let energy_nj_per_token = factors.energy_nj(&parts, &macros, per_token);
    let contents = TileContents { logic_um2: area_um2, macros: &macros };
    let has_pins = chip.link() == Link::Spi;
    let given = ShuttleTiles::named(process, &config.tapeout.tiles).filter(|_| has_pins);
    let tiles = ShuttleTiles::smallest_for(process, contents).filter(|_| has_pins);
    let fpga = on_ecp5.smallest_device(chip);
    Estimate {
        parameters: config.model.parameter_count(),
        memory_bytes: program.memory_bytes(),
        multipliers: chip.multipliers(),
        cores: chip.cores(),
        clock_mhz: chip.clock_mhz(),
        cycles_per_token,
        cycles_per_token_on_one_bus: on_one_bus.map(|step| step.total() / tokens_per_step),
        cycle_shares: per_token * (1.0 / cycles_per_token),
        limit: Limit::of(per_token),
        utilization: multiply_adds / (cycles_per_token * chip.multipliers() as f64),
        tokens_per_second: hertz / cycles_per_token,
        examples_per_second: hertz / cycles_per_token / tokens_per_example,
        train_seconds: per_step.total() * config.train.steps as f64 / hertz,
        area_um2,
        units,
        parts,
        ram_bits: chip.ram_bits(),
        queue_area_um2: factors.area_um2(&queue_rams),
        macros: macros.iter().map(|kind| kind.name).collect(),
        macro_area_um2: RamMacro::total_um2(&macros),
        on_ecp5,
        fpga,
        fpga_for_ram: fpga,
        energy_nj_per_token,
        power_mw: energy_nj_per_token * chip.clock_mhz() / cycles_per_token,
        energy_includes_memory: !macros.is_empty(),
        external_energy_nj_per_token: chip.external_energy_nj(per_token),
        tiles: tiles.map(|tiles| tiles.to_string()),
        price_eur: tiles.map(ShuttleTiles::price_eur),
        misfit: given.and_then(|given| misfit(contents, given)),
        process: chip.process(),
        link: chip.link(),
    }
}

/// The length of each example of the run's first steps.
fn first_lengths(config: &Config, dataset: &Dataset) -> Vec<usize> {
    let batch = config.train.batch as u64;
    let steps = config.train.steps.min(MOST_EXAMPLES / batch).max(1);
    let mut example = Example::default();
    let length = |number| {
        dataset.fill_training(config.train.seed, number, &mut example);
        example.length()
    };
    (0..steps * batch).map(length).collect()
}

impl Limit {
    fn of(Cycles { arithmetic, memory, latency, .. }: Cycles) -> Self {
        if memory > arithmetic.max(latency) {
            Self::Memory
        } else if latency > arithmetic {
            Self::Latency
        } else {
            Self::Arithmetic
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Arithmetic => "arithmetic",
            Self::Memory => "memory",
            Self::Latency => "latency",
        })
    }
}
