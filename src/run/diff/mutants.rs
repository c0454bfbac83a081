//! `diff` must fail when one operator of the Verilog is changed.

use rayon::prelude::*;

use super::{
    Diff, diff,
    tests::{TINY, job},
};
use crate::{
    compiler::compile,
    numerics::random::Random,
    run::Job,
    sim::{Design, Options, Simulator, generated_sources},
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

struct Subject {
    job: Job,
    sources: Vec<(String, String)>,
}

impl Subject {
    fn new(preset: &str, settings: &[&str]) -> Self {
        let job = job(preset, settings);
        let chip = compile(&job.config, &job.graph, None).unwrap().chip;
        Self { sources: generated_sources(&chip).unwrap(), job }
    }

    fn mutants(&self, file: usize) -> Vec<Mutant> {
        let mut mutants = Vec::new();
        for (line, text) in self.sources[file].1.lines().enumerate() {
            let code = text.split("//").next().unwrap_or_default();
            for (operator, other) in SWAPS {
                mutants.extend(code.match_indices(operator).map(|(start, _)| Mutant {
                    file,
                    line,
                    changed: format!("{}{other}{}", &text[..start], &text[start + operator.len()..]),
                }));
            }
        }
        mutants
    }

    fn run(&self, mutant: Option<&Mutant>, simulator: Simulator, steps: u64) -> Diff {
        let mut sources = self.sources.clone();
        if let Some(Mutant { file, line, changed }) = mutant {
            let mut lines: Vec<_> = sources[*file].1.lines().collect();
            lines[*line] = changed;
            sources[*file].1 = lines.join("\n") + "\n";
        }
        let options = Options { simulator, design: Design::Copy(sources), ..Options::default() };
        diff(&self.job, steps, options, None).unwrap()
    }
}

/// Some operators serve only what one step of a tiny model never does, so a unit has three tries.
fn assert_each_unit_is_observed(subject: &Subject) {
    assert!(subject.run(None, Simulator::Icarus, 1).bit_exact);
    (0..subject.sources.len()).into_par_iter().for_each(|file| {
        let mutants = subject.mutants(file);
        let mut tries = mutants.iter().rev().step_by(mutants.len() / 3 + 1);
        let is_caught = tries.any(|mutant| !subject.run(Some(mutant), Simulator::Icarus, 1).bit_exact);
        assert!(is_caught || mutants.is_empty(), "{}", subject.sources[file].0);
    });
}

#[test]
fn a_broken_operator_in_any_unit_is_caught() {
    assert_each_unit_is_observed(&Subject::new("int8", &[TINY, "hardware.multipliers=4 hardware.lanes=2"]));
}

#[test]
#[ignore = "takes minutes in Icarus: `make mutants`"]
fn diff_catches_a_broken_operator_in_any_unit_of_a_psram_chip() {
    assert_each_unit_is_observed(&Subject::new("tinytapeout-small", &[TINY]));
}

/// Prints the catch of each unit, and every survivor.
#[test]
#[ignore = "builds a hundred chips: `make mutants`"]
fn diff_catches_95_of_100_mutants() {
    const MUTANTS: usize = 100;
    let model = "model.context=9 model.width=9 model.heads=3 model.layers=1 model.mlp_width=10 train.batch=2 \
        train.init_deviation=0.9 train.learning_rate=0.2";
    let on_chip = "hardware.multipliers=6 hardware.lanes=2 hardware.adam=true train.optimizer=adam";
    let subjects = [Subject::new("gpt2-mini", &[model, on_chip]), Subject::new("tinytapeout", &[model])];
    let mut units = Vec::new();
    for subject in &subjects {
        assert!(subject.run(None, Simulator::Verilator, 3).bit_exact);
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
        let survives = |mutant: &&Mutant| subject.run(Some(mutant), Simulator::Verilator, 3).bit_exact;
        let survived: Vec<_> = unit.iter().map(|(.., mutant)| mutant).filter(survives).collect();
        let (memory, name) = (subject.job.config.hardware.memory, &subject.sources[first.file].0);
        println!("{memory:?} {name}: {} of {} caught", unit.len() - survived.len(), unit.len());
        survived
            .iter()
            .for_each(|mutant| println!("    line {}: {}", mutant.line + 1, mutant.changed.trim()));
        survivors += survived.len();
    }
    assert!(survivors <= MUTANTS / 20, "{survivors} of {MUTANTS} survived");
}
