//! `diff` must fail when one operator of the Verilog is changed.

use rayon::prelude::*;

use super::lock_step::{TINY, generates, job};
use crate::{
    machine::{self, compile},
    numerics::random::Random,
    sim::{Dram, Options, Simulator, UnderTest},
    train::{Job, diff},
};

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
            jobs.iter().map(|job| compile(&job.config, &job.graph, None).unwrap().chip).collect();
        assert!(chips.iter().all(|chip| *chip == chips[0]));
        Self { sources: machine::verilog(&chips[0]).unwrap(), jobs }
    }

    fn mutants(&self, file: usize) -> Vec<Mutant> {
        let mut mutants = Vec::new();
        // The branch with the PDK's own cells is compiled for a layout alone.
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

    fn passes(&self, mutant: Option<&Mutant>, simulator: Simulator, steps: u64) -> bool {
        let mut sources = self.sources.clone();
        if let Some(Mutant { file, line, changed }) = mutant {
            let mut lines: Vec<_> = sources[*file].1.lines().collect();
            lines[*line] = changed;
            sources[*file].1 = lines.join("\n") + "\n";
        }
        let options = Options { simulator, design: UnderTest::Copy(sources), ..Options::default() };
        self.jobs.iter().enumerate().all(|(number, job)| {
            // The host's link is slow, so it is used for the second model alone.
            let options = Options { load_over_link: number == 1, ..options.clone() };
            let options =
                Options { dram: Dram { stalls: 30 * (number as u64 % 2), ..options.dram }, ..options };
            diff(job, steps, options.clone(), None).unwrap().bit_exact
                && (number > 0 || generates(job, &options).is_ok())
        })
    }
}

/// Some operators serve only what one step of a tiny model never does, so a unit has three tries.
fn assert_each_unit_is_observed(subject: &Subject) {
    assert!(subject.passes(None, Simulator::Icarus, 1));
    (0..subject.sources.len()).into_par_iter().for_each(|file| {
        let mutants = subject.mutants(file);
        let mut tries = mutants.iter().rev().step_by(mutants.len() / 3 + 1);
        let is_caught = tries.any(|mutant| !subject.passes(Some(mutant), Simulator::Icarus, 1));
        assert!(is_caught || mutants.is_empty(), "{}", subject.sources[file].0);
    });
}

#[test]
fn a_broken_operator_in_any_unit_is_caught() {
    assert_each_unit_is_observed(&Subject::new("int8", "hardware.multipliers=8 model.vocab=21", &[TINY]));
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

/// Prints the catch of each unit, and every survivor.
#[test]
#[ignore = "builds a hundred chips: `make mutants`"]
fn diff_catches_95_of_100_mutants() {
    const MUTANTS: usize = 100;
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
    let on_axi = "hardware.memory=axi hardware.multipliers=8 hardware.lanes=4 hardware.scratchpad_bytes=2112";
    let subjects = [
        Subject::new("gpt2-mini", on_chip, &[&adam, &extreme, stream, &sparse]),
        Subject::new("int8", &format!("{given} hardware.multipliers=8"), &models),
        Subject::new("icebreaker", "hardware.instructions=1000", &models),
        Subject::new("tinytapeout", "", &models),
        Subject::new("tinytapeout-ihp", "", &models),
        Subject::new("microgpt", on_axi, &models),
    ];
    let mut units = Vec::new();
    for subject in &subjects {
        assert!(subject.passes(None, Simulator::Verilator, 3));
        units.extend((0..subject.sources.len()).map(|file| (subject, subject.mutants(file))));
    }
    let mut random = Random::keyed(&[std::env::var("SOAK_SEED").map_or(0, |seed| seed.parse().unwrap())]);
    let mut drawn = Vec::new();
    for unit in (0..units.len()).cycle() {
        let (subject, mutants) = &mut units[unit];
        if drawn.len() == MUTANTS {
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
        let (memory, name) = (subject.jobs[0].config.hardware.memory, &subject.sources[first.file].0);
        println!("{memory:?} {name}: {} of {} caught", unit.len() - survived.len(), unit.len());
        survived
            .iter()
            .for_each(|mutant| println!("    line {}: {}", mutant.line + 1, mutant.changed.trim()));
        survivors += survived.len();
    }
    assert!(survivors <= MUTANTS / 20, "{survivors} of {MUTANTS} survived");
}
