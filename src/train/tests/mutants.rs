//! The tests must fail when one operator of the Verilog is changed.
//!
//! `diff` trains a simulated chip, and compares all that it stores with a model in software. A mutant is one such
//! change, and it is caught if that comparison fails. A unit is one Verilog file.

use rayon::prelude::*;

use super::{
    lock_step::{TINY, generates, job},
    logarithms::{self, is_of_logarithm},
    mutation::{Files, Mutant, planted},
};
use crate::{
    chip::tests::proof::prove,
    config::Memory,
    isa::{FixedChip, dense::DenseCore},
    machine::{Chip, compile, dense::hardware::tests::MutantBench},
    numerics::random::Random,
    sim::{Dram, Optimisation, Options, Simulator, UnderTest},
    train::{Job, diff},
};

/// The percentage of cycles in which the simulated DRAM stalls. Only every second job gets stalls.
const STALLED_PERCENT: u64 = 30;
/// The number that chooses no mutant.
const ORIGINAL: usize = 0;

/// A chip, and the models that it is tried with.
struct Subject {
    jobs: Vec<Job>,
    chip: Chip,
    sources: Vec<(String, String)>,
}

impl Subject {
    fn new(preset: &str, hardware: &str, models: &[&str]) -> Self {
        let jobs: Vec<_> = models.iter().map(|model| job(preset, &[hardware, model])).collect();
        let chips: Vec<_> =
            jobs.iter().map(|job| compile(&job.config, &job.graph, None).unwrap().chip()).collect();
        assert!(chips.iter().all(|chip| *chip == chips[0]));
        Self { sources: chips[0].verilog().unwrap(), chip: chips[0].clone(), jobs }
    }

    /// Whether every model trains bit-exact and generates tokens with the right logits, on `sources` with the mutant of
    /// this number.
    fn passes(&self, sources: &Files, mutant: usize, simulator: Simulator, steps: u64) -> bool {
        let design = UnderTest::Copy(sources.to_vec());
        let optimisation = Some(Optimisation::Quick);
        let options = Options { simulator, design, mutant, optimisation, ..Options::default() };
        let trains = |(number, job)| {
            // Loading over the host's link is slow, so only the second model is loaded that way.
            let load_over_link = number == 1;
            let dram = Dram { stalls: if number % 2 == 1 { STALLED_PERCENT } else { 0 }, ..options.dram };
            diff(job, steps, Options { load_over_link, dram, ..options.clone() }, None).unwrap().bit_exact
        };
        self.jobs.iter().enumerate().all(trains)
            && self.jobs.iter().all(|job| generates(job, &options).is_ok())
    }

    fn print(&self, mutant: &Mutant) {
        println!("    {}: {}", mutant.unit, mutant.line(&self.sources));
    }

    /// Whether one step in Icarus catches `mutant`.
    fn catches(&self, mutant: &Mutant) -> bool {
        !self.passes(&planted(&self.sources, [(1, mutant.clone())]), 1, Simulator::Icarus, 1)
    }

    /// Those of `mutants` that no test catches.
    fn survivors(&self, mutants: &[Mutant]) -> Vec<Mutant> {
        let sources = planted(&self.sources, (1..).zip(mutants.to_vec()));
        let passes = |number| self.passes(&sources, number, Simulator::Verilator, 3);
        assert!(passes(ORIGINAL));
        let survivors =
            (1..).zip(mutants).filter(|&(number, _)| passes(number)).map(|(_, mutant)| mutant.clone());
        let survivors = Vec::from_iter(survivors);
        match &self.chip {
            _ if survivors.is_empty() => survivors,
            Chip::Dense(chip) => self.survivors_of_programs(*chip.core(), survivors),
            Chip::Fixed(chip) => self.survivors_of_unit_tests(chip, survivors),
        }
    }

    /// Training hardly reaches the largest sums. So the mutants of a fixed-point chip's rounding unit also meet its
    /// proof, and those of its logarithm meet that unit's own bench.
    fn survivors_of_unit_tests(&self, chip: &FixedChip, mut mutants: Vec<Mutant>) -> Vec<Mutant> {
        println!("{} mutants pass `diff`, and go on to the tests of single units:", mutants.len());
        mutants.iter().for_each(|mutant| self.print(mutant));
        let passes = |unit: &str, sources: &Files| match sources.iter().find(|(name, _)| name == unit) {
            Some((_, text)) if unit.ends_with("_round.v") => prove(chip, text).is_ok(),
            _ if is_of_logarithm(unit) => logarithms::simulate(chip, sources).is_ok(),
            _ => true,
        };
        mutants.retain(|mutant| {
            assert!(passes(&mutant.unit, &self.sources), "{} fails unchanged", mutant.unit);
            passes(&mutant.unit, &mutant.applied(&self.sources))
        });
        mutants
    }

    /// Whether some model has a product whose factors lie in one RAM, and so are read in turns.
    fn reads_in_turns(&self) -> bool {
        let listing = |job: &Job| compile(&job.config, &job.graph, None).unwrap().listing(&job.graph);
        self.jobs.iter().any(|job| listing(job).contains("in turns"))
    }

    /// No model provokes a fault, and the compiler uses only some forms of each instruction. So a dense core's mutants
    /// also meet the random programs and the faults of its own tests.
    fn survivors_of_programs(&self, core: DenseCore, mut mutants: Vec<Mutant>) -> Vec<Mutant> {
        println!("{} mutants pass `diff`, and go on to the random programs and the faults:", mutants.len());
        mutants.iter().for_each(|mutant| self.print(mutant));
        let bench = MutantBench::new(core, |files| {
            let moved =
                |(number, mutant): (usize, &Mutant)| Some((number, mutant.moved(&self.sources, files)?));
            planted(files, (1..).zip(&mutants).filter_map(moved))
        });
        assert!(bench.passes(ORIGINAL));
        let mut numbers = 1..;
        mutants.retain(|_| numbers.next().is_some_and(|number| bench.passes(number)));
        mutants
    }
}

/// Asserts that `diff` catches a mutant in each unit. Some operators matter only in cases that one step of a tiny
/// model never meets, so each unit has up to three tries.
fn assert_each_unit_is_observed(subject: &Subject) {
    const TRIES: usize = 3;
    assert!(subject.passes(&subject.sources, ORIGINAL, Simulator::Icarus, 1));
    let units =
        Vec::from_iter(subject.sources.iter().map(Mutant::all_of).filter(|mutants| !mutants.is_empty()));
    // A few units only connect others, and have no operator to change. Most must have one.
    assert!(2 * units.len() > subject.sources.len(), "only {} units have mutants", units.len());
    units.into_par_iter().for_each(|mutants| {
        let mut tries = mutants.iter().rev().step_by(mutants.len() / TRIES + 1);
        assert!(tries.any(|mutant| subject.catches(mutant)), "{}", mutants[0].unit);
    });
}

#[test]
fn a_broken_operator_in_any_unit_is_caught() {
    assert_each_unit_is_observed(&Subject::new("int8", "hardware.multipliers=8 model.vocab=21", &[TINY]));
}

/// A PSRAM chip that hangs takes Icarus half a minute to give up on. So this test has the smallest model, and for
/// each of the chip's own units one chosen mutant that goes wrong early. `make mutants` tries others.
#[test]
fn a_broken_operator_in_a_psram_chips_own_units_is_caught() {
    let smallest = "model.context=2 model.width=2 model.heads=1 model.mlp_width=2";
    let subject = Subject::new("tinytapeout-small", "", &[smallest]);
    assert!(subject.passes(&subject.sources, ORIGINAL, Simulator::Icarus, 1));
    for (unit, broken) in [
        ("_walker.v", "resumes = ~(depth_in_first_block |"),
        ("_bursts.v", "burst_line != last_line"),
        ("_buffers.v", "a = (pairing !="),
        ("_accumulators.v", "(term != TERM_ZERO) ?"),
        ("_qspi.v", "read_delay - HIGH_NIBBLE"),
    ] {
        let file = subject.sources.iter().find(|(name, _)| name.ends_with(unit)).expect(unit);
        let is_wanted = |mutant: &Mutant| mutant.line(&subject.sources).contains(broken);
        let mutant = Mutant::all_of(file).into_iter().find(is_wanted).expect(broken);
        assert!(subject.catches(&mutant), "{unit}");
    }
}

#[test]
fn a_host_port_that_errs_or_answers_unasked_is_caught() {
    let subject = Subject::new("int8", "hardware.multipliers=4 hardware.lanes=2", &[TINY]);
    let file = subject.sources.iter().position(|(name, _)| name.ends_with("_wishbone.v")).unwrap();
    for (port, value) in [("wb_err_o", "acknowledge"), ("wb_ack_o", "acknowledge | ~requested")] {
        let assignment = format!("assign {port} = ");
        let mut sources = subject.sources.clone();
        let line = subject.sources[file].1.lines().find(|line| line.contains(&assignment)).unwrap();
        sources[file].1 = sources[file].1.replace(line, &format!("{assignment}{value};"));
        assert!(!subject.passes(&sources, ORIGINAL, Simulator::Icarus, 1), "{port}");
    }
}

#[test]
#[ignore = "takes minutes in Icarus: `make mutants`"]
fn diff_catches_a_broken_operator_in_any_unit_of_a_psram_chip() {
    assert_each_unit_is_observed(&Subject::new("tinytapeout-small", "", &[TINY]));
}

#[test]
#[ignore = "takes minutes: `make mutants`"]
fn the_tests_catch_95_of_100_mutants_of_the_fixed_point_chips() {
    let model = "model.context=9 model.width=9 model.heads=3 model.layers=1 model.mlp_width=10 train.batch=2 \
        train.init_deviation=0.9 train.learning_rate=0.2";
    let extreme = format!("{TINY} model.kind=encoder model.norm=layernorm train.init_deviation=8");
    let stream = "data.format=stream model.context=19 model.width=4 model.heads=1 model.layers=1 model.mlp_width=3 \
        model.activation=relu hardware.recompute=true train.weight_decay=0.1";
    let adam = format!("{model} train.optimizer=adam");
    // The compiler scatters the embedding's gradient only if there are far more tokens than positions.
    let sparse = format!("{TINY} model.vocab=100");
    // At this size, the two factors of some products share a RAM even on a chip that has three.
    let crowded = format!("{model} model.vocab=27");
    let models = [model, &extreme, stream, &sparse, &crowded];
    let on_chip = "hardware.multipliers=6 hardware.lanes=2 hardware.adam=true hardware.gelu=true \
        hardware.memory_bytes=200000 hardware.instructions=1000";
    let given = "hardware.memory_bytes=60000 hardware.instructions=1000";
    let subjects = [
        Subject::new("gpt2-mini", on_chip, &[&adam, &extreme, stream, &sparse, &crowded]),
        Subject::new("int8", &format!("{given} hardware.multipliers=8"), &models),
        Subject::new("icebreaker", "hardware.instructions=1000", &models),
        Subject::new("tinytapeout", "", &models),
        Subject::new("tinytapeout-ihp", "", &models),
    ];
    let mut with_rams = subjects.iter().filter(|subject| subject.chip.memory() != Memory::Psram);
    assert!(with_rams.all(Subject::reads_in_turns));
    assert_few_mutants_survive(&subjects);
}

/// The models cross the edges of tiles and of blocks, and between them have every op. The last saturates in every core.
/// The smallest comes first, since a mutant that hangs runs several times as long as its model should.
#[test]
#[ignore = "takes minutes: `make mutants`"]
fn the_tests_catch_95_of_100_mutants_of_the_dense_core() {
    let models = [
        "model.context=3 model.width=4 model.heads=1 model.mlp_width=5 model.kind=encoder train.optimizer=momentum \
         train.clip=0.1 train.init_deviation=16 train.learning_rate=16",
        "model.context=9 model.width=34 model.heads=2 model.mlp_width=70 model.activation=gelu model.norm=layernorm \
         model.bias=true train.batch=3 train.optimizer=adam train.init_deviation=0.4",
        "data.format=stream model.context=35 model.width=8 model.heads=2 model.kv_heads=1 model.mlp_width=5 \
         model.positions=rotary model.activation=swiglu model.vocab=70 train.lora_rank=2",
        "model.context=3 model.width=4 model.heads=1 model.mlp_width=70 train.batch=3 train.init_deviation=16 \
         train.learning_rate=16",
    ];
    let chip = |format: &str, sizes: &str| {
        let hardware = format!(
            "numerics.format={format} hardware.memory=axi hardware.name={} {sizes}",
            MutantBench::NAME
        );
        Subject::new("microgpt", &hardware, &models)
    };
    assert_few_mutants_survive(&[
        chip("mxint8", "hardware.multipliers=128 hardware.scratchpad_bytes=16384 hardware.bus_bits=64"),
        chip(
            "mxfp8",
            "hardware.multipliers=32 hardware.scratchpad_bytes=8192 hardware.bus_bits=32 hardware.cores=2",
        ),
    ]);
}

/// Draws `count` mutants in all, as a list for each subject. Each unit gives one before any gives another.
fn draw(subjects: &[Subject], count: usize, mut random: Random) -> Vec<Vec<Mutant>> {
    let mut units = Vec::new();
    for (number, subject) in subjects.iter().enumerate() {
        units.extend(subject.sources.iter().map(|file| (number, Mutant::all_of(file))));
    }
    let mut drawn = vec![Vec::new(); subjects.len()];
    let mut waiting = Vec::new();
    for _ in 0..count {
        if waiting.is_empty() {
            waiting.extend((0..units.len()).filter(|&unit| !units[unit].1.is_empty()));
        }
        let (subject, mutants) = &mut units[waiting.swap_remove(random.below(waiting.len()))];
        drawn[*subject].push(mutants.swap_remove(random.below(mutants.len())));
    }
    drawn
}

/// Prints how many mutants of each chip are caught, and each mutant that survives. `MUTANTS` says how many to draw.
fn assert_few_mutants_survive(subjects: &[Subject]) {
    let setting =
        |name, default: usize| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let count = setting("MUTANTS", 100);
    let drawn = draw(subjects, count, Random::keyed(&[setting("SOAK_SEED", 0) as u64]));
    let mut survived = 0;
    for (number, (subject, mutants)) in subjects.iter().zip(drawn).enumerate() {
        let survivors = subject.survivors(&mutants);
        println!("chip {number}: {} of {} caught", mutants.len() - survivors.len(), mutants.len());
        survivors.iter().for_each(|mutant| subject.print(mutant));
        survived += survivors.len();
    }
    assert!(survived <= count / 20, "{survived} of {count} survived");
}
