//! `diff` must fail when one operator of the Verilog is changed.
//!
//! `diff` trains a simulated chip, and compares all that it stores with a model in software. A mutant is one such
//! change, and it is caught if that comparison fails. A unit is one Verilog file.

use rayon::prelude::*;

use super::lock_step::{TINY, generates, job};
use crate::{
    machine::compile,
    numerics::random::Random,
    sim::{Dram, Options, Simulator, UnderTest},
    train::{Job, diff},
};

/// Each operator that is mutated, and the operator that replaces it.
const SWAPS: [(&str, &str); 13] = [
    (" + ", " - "),
    (" - ", " + "),
    (" * ", " + "),
    (" & ", " | "),
    (" | ", " & "),
    (" ^ ", " | "),
    (" == ", " != "),
    (" != ", " == "),
    (" < ", " >= "),
    (" >= ", " < "),
    (" > ", " < "),
    (" << ", " >> "),
    (" >>> ", " << "),
];

/// The percentage of cycles in which the simulated DRAM stalls. Only every second job gets stalls.
const STALLED_PERCENT: u64 = 30;

/// One changed line of one Verilog file.
#[derive(Clone)]
struct Mutant {
    file: usize,
    line: usize,
    changed: String,
}

/// A chip, and the models that it is tried with.
struct Subject {
    jobs: Vec<Job>,
    sources: Vec<(String, String)>,
}

impl Subject {
    fn new(preset: &str, hardware: &str, models: &[&str]) -> Self {
        let jobs: Vec<_> = models.iter().map(|model| job(preset, &[hardware, model])).collect();
        let chips: Vec<_> =
            jobs.iter().map(|job| compile(&job.config, &job.graph, None).unwrap().chip()).collect();
        assert!(chips.iter().all(|chip| *chip == chips[0]));
        Self { sources: chips[0].verilog().unwrap(), jobs }
    }

    fn mutants(&self, file: usize) -> Vec<Mutant> {
        let mut mutants = Vec::new();
        // Code under `ifdef SCL_` instantiates the PDK's own cells. Only a layout compiles it, so it is not
        // mutated.
        let mut is_simulated = true;
        for (line, text) in self.sources[file].1.lines().enumerate() {
            if text.starts_with('`') {
                is_simulated = !text.starts_with("`ifdef SCL_");
            }
            let code = text.split("//").next().filter(|_| is_simulated).unwrap_or_default();
            for (operator, other) in SWAPS {
                // A loop that counts away from its end describes no circuit.
                if operator == " + " && code.contains("for (") {
                    continue;
                }
                mutants.extend(code.match_indices(operator).map(|(start, _)| Mutant {
                    file,
                    line,
                    changed: format!("{}{other}{}", &text[..start], &text[start + operator.len()..]),
                }));
            }
        }
        mutants
    }

    /// Whether every model trains bit-exact and the first one generates tokens with the right logits, on the chip with
    /// `mutant` in it.
    fn passes(&self, mutant: Option<&Mutant>, simulator: Simulator, steps: u64) -> bool {
        let mut sources = self.sources.clone();
        if let Some(Mutant { file, line, changed }) = mutant {
            let mut lines: Vec<_> = sources[*file].1.lines().collect();
            lines[*line] = changed;
            sources[*file].1 = lines.join("\n") + "\n";
        }
        let options = Options { simulator, design: UnderTest::Copy(sources), ..Options::default() };
        self.jobs.iter().enumerate().all(|(number, job)| {
            // Loading over the host's link is slow, so only the second model is loaded that way.
            let load_over_link = number == 1;
            let dram = Dram { stalls: if number % 2 == 1 { STALLED_PERCENT } else { 0 }, ..options.dram };
            let options = Options { load_over_link, dram, ..options.clone() };
            diff(job, steps, options.clone(), None).unwrap().bit_exact
                && (number > 0 || generates(job, &options).is_ok())
        })
    }
}

/// Asserts that `diff` catches a mutant in each unit. Some operators matter only in cases that one step of a tiny
/// model never meets, so each unit has up to three tries.
fn assert_each_unit_is_observed(subject: &Subject) {
    const TRIES: usize = 3;
    assert!(subject.passes(None, Simulator::Icarus, 1));
    let all_mutants = (0..subject.sources.len()).map(|file| subject.mutants(file));
    let units = Vec::from_iter(all_mutants.filter(|mutants| !mutants.is_empty()));
    // A few units only connect others, and have no operator to change. Most must have one.
    assert!(2 * units.len() > subject.sources.len(), "only {} units have mutants", units.len());
    units.into_par_iter().for_each(|mutants| {
        let mut tries = mutants.iter().rev().step_by(mutants.len() / TRIES + 1);
        let is_caught = tries.any(|mutant| !subject.passes(Some(mutant), Simulator::Icarus, 1));
        assert!(is_caught, "{}", subject.sources[mutants[0].file].0);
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
    assert!(subject.passes(None, Simulator::Icarus, 1));
    for (unit, original, broken) in [
        ("_walker.v", "resumes = ~(depth_in_first_block &", "resumes = ~(depth_in_first_block |"),
        ("_bursts.v", "burst_line == last_line", "burst_line != last_line"),
        ("_buffers.v", "a = (pairing ==", "a = (pairing !="),
        ("_accumulators.v", "(term == TERM_ZERO) ?", "(term != TERM_ZERO) ?"),
        ("_qspi.v", "read_delay + HIGH_NIBBLE", "read_delay - HIGH_NIBBLE"),
    ] {
        let file = subject.sources.iter().position(|(name, _)| name.ends_with(unit)).expect(unit);
        let mut lines = subject.sources[file].1.lines().enumerate();
        let (line, text) = lines.find(|(_, text)| text.contains(original)).expect(original);
        let mutant = Mutant { file, line, changed: text.replace(original, broken) };
        assert!(!subject.passes(Some(&mutant), Simulator::Icarus, 1), "{unit}");
    }
}

#[test]
fn a_host_port_that_errs_or_answers_unasked_is_caught() {
    let subject = Subject::new("int8", "hardware.multipliers=4 hardware.lanes=2", &[TINY]);
    let file = subject.sources.iter().position(|(name, _)| name.ends_with("_wishbone.v")).unwrap();
    for (port, value) in [("wb_err_o", "acknowledge"), ("wb_ack_o", "acknowledge | ~requested")] {
        let assignment = format!("assign {port} = ");
        let line = subject.sources[file].1.lines().position(|line| line.contains(&assignment)).unwrap();
        let mutant = Mutant { file, line, changed: format!("{assignment}{value};") };
        assert!(!subject.passes(Some(&mutant), Simulator::Icarus, 1), "{port}");
    }
}

#[test]
#[ignore = "takes minutes in Icarus: `make mutants`"]
fn diff_catches_a_broken_operator_in_any_unit_of_a_psram_chip() {
    assert_each_unit_is_observed(&Subject::new("tinytapeout-small", "", &[TINY]));
}

#[test]
#[ignore = "builds a hundred chips: `make mutants`"]
fn diff_catches_95_of_100_mutants() {
    let model = "model.context=9 model.width=9 model.heads=3 model.layers=1 model.mlp_width=10 train.batch=2 \
        train.init_deviation=0.9 train.learning_rate=0.2";
    let extreme = format!("{TINY} model.kind=encoder model.norm=layernorm train.init_deviation=8");
    let stream = "data.format=stream model.context=19 model.width=4 model.heads=1 model.layers=1 model.mlp_width=3 \
        model.activation=relu hardware.recompute=true train.weight_decay=0.1";
    let adam = format!("{model} train.optimizer=adam");
    // The compiler scatters the embedding's gradient only if there are far more tokens than positions.
    let sparse = format!("{TINY} model.vocab=100");
    let models = [model, &extreme, stream, &sparse];
    let on_chip = "hardware.multipliers=6 hardware.lanes=2 hardware.adam=true hardware.gelu=true \
        hardware.memory_bytes=200000 hardware.instructions=1000";
    let given = "hardware.memory_bytes=60000 hardware.instructions=1000";
    let subjects = [
        Subject::new("gpt2-mini", on_chip, &[&adam, &extreme, stream, &sparse]),
        Subject::new("int8", &format!("{given} hardware.multipliers=8"), &models),
        Subject::new("icebreaker", "hardware.instructions=1000", &models),
        Subject::new("tinytapeout", "", &models),
        Subject::new("tinytapeout-ihp", "", &models),
    ];
    assert_few_mutants_survive(&subjects);
}

/// The models cross the edges of tiles and of blocks, and between them have every op.
#[test]
#[ignore = "builds a hundred chips: `make mutants`"]
fn diff_catches_95_of_100_mutants_of_the_dense_core() {
    let models = [
        "model.context=9 model.width=34 model.heads=2 model.mlp_width=70 model.activation=gelu model.norm=layernorm \
         model.bias=true train.batch=2 train.optimizer=adam train.init_deviation=0.4",
        "data.format=stream model.context=35 model.width=8 model.heads=2 model.kv_heads=1 model.mlp_width=5 \
         model.positions=rotary model.activation=swiglu model.vocab=70 train.lora_rank=2",
        "model.context=3 model.width=4 model.heads=1 model.kind=encoder train.optimizer=momentum train.clip=0.1 \
         train.init_deviation=16 train.learning_rate=16",
    ];
    let chip = |format: &str, sizes: &str| {
        Subject::new("microgpt", &format!("numerics.format={format} hardware.memory=axi {sizes}"), &models)
    };
    assert_few_mutants_survive(&[
        chip("mxint8", "hardware.multipliers=128 hardware.scratchpad_bytes=16384 hardware.bus_bits=64"),
        chip("mxfp8", "hardware.multipliers=32 hardware.scratchpad_bytes=8192 hardware.bus_bits=32"),
    ]);
}

/// Prints how many mutants of each unit are caught, and each mutant that survives. `MUTANTS` says how many to draw.
fn assert_few_mutants_survive(subjects: &[Subject]) {
    let setting =
        |name, default: usize| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let count = setting("MUTANTS", 100);
    let mut units = Vec::new();
    for subject in subjects {
        assert!(subject.passes(None, Simulator::Verilator, 3));
        units.extend((0..subject.sources.len()).map(|file| (subject, subject.mutants(file))));
    }
    let mut random = Random::keyed(&[setting("SOAK_SEED", 0) as u64]);
    let mut drawn = Vec::new();
    for unit in (0..units.len()).cycle() {
        let (subject, mutants) = &mut units[unit];
        if drawn.len() == count {
            break;
        } else if !mutants.is_empty() {
            drawn.push((unit, *subject, mutants.swap_remove(random.below(mutants.len()))));
        }
    }
    drawn.sort_by_key(|&(unit, ..)| unit);

    let mut survivors = 0;
    for unit in drawn.chunk_by(|one, other| one.0 == other.0) {
        let (_, subject, first) = &unit[0];
        let survives = |mutant: &&Mutant| subject.passes(Some(mutant), Simulator::Verilator, 3);
        let survived: Vec<_> = unit.iter().map(|(.., mutant)| mutant).filter(survives).collect();
        let memory = subject.jobs[0].config.hardware.memory;
        let name = &subject.sources[first.file].0;
        println!("{memory:?} {name}: {} of {} caught", unit.len() - survived.len(), unit.len());
        survived
            .iter()
            .for_each(|mutant| println!("    line {}: {}", mutant.line + 1, mutant.changed.trim()));
        survivors += survived.len();
    }
    assert!(survivors <= count / 20, "{survivors} of {count} survived");
}
