//! Random models on random chips: many are compiled and checked, and a few are also trained in a simulator and
//! compared, bit for bit, with the same arithmetic in software.

use super::{
    dice::{ChipKind, Dice, RandomChip},
    lock_step::{generates, try_job},
};
use crate::{
    error::Failure,
    machine::compile,
    numerics::random::Random,
    sim::{Dram, Options},
    train::{Job, diff},
};

const MODELS_ON_A_CHIP: usize = 5;
/// `make soak` sets `SOAK_CASES` to a number that suits a parser. One simulated chip counts as this many cases.
const CASES_FOR_A_SIMULATED_CHIP: usize = 1666;
/// A model that is only compiled counts as this many.
const CASES_FOR_A_COMPILED_MODEL: usize = 20;
const FEWEST_COMPILED_MODELS: usize = 200;
/// The same two counts for the dense core, which has tests of its own.
const CASES_FOR_A_SIMULATED_DENSE_CHIP: usize = 1000;
const CASES_FOR_A_COMPILED_DENSE_MODEL: usize = 50;
const MX_FORMATS: [&str; 3] = ["mxint8", "mxfp8", "mxfp4"];

/// Parts of the only refusals that a drawn config may get. The code that draws configs cannot foresee these without
/// compiling.
const EXPECTED_REFUSALS: [&str; 2] =
    ["bytes of memory, and this chip has", "further apart than the chip can shift"];
/// The largest share of one kind of chip's configs that may be refused.
const MOST_REFUSED: f64 = 1.0 / 3.0;

fn soak_setting(name: &str) -> usize {
    std::env::var(name).map_or(0, |number| number.parse().expect(name))
}

fn dice() -> Dice {
    Dice(Random::keyed(&[soak_setting("SOAK_SEED") as u64]))
}

/// Draws a model for `chip` and compiles it, which also checks the finished program. Gives the job with its settings,
/// or `None` after an expected refusal. Any other error fails the test.
fn compiled_job(dice: &mut Dice, chip: &RandomChip) -> Option<(Job, String)> {
    let settings = chip.settings.clone() + &dice.model(chip);
    let compiles = |job: Job| compile(&job.config, &job.graph, None).map(|_| job);
    let error = match try_job("microgpt", &[&settings]).and_then(compiles) {
        Ok(job) => return Some((job, settings)),
        Err(error) => error,
    };
    let is_expected = |message: &str| EXPECTED_REFUSALS.iter().any(|refusal| message.contains(refusal));
    match error.downcast_ref() {
        Some(Failure::Input(message)) if is_expected(message) => None,
        _ => panic!("{settings}\n{error:#}"),
    }
}

#[test]
fn random_programs_pass_the_checker_and_few_are_refused() {
    let models = (soak_setting("SOAK_CASES") / CASES_FOR_A_COMPILED_MODEL).max(FEWEST_COMPILED_MODELS);
    let models_of_a_kind = models / ChipKind::ALL.len();
    let mut dice = dice();
    for kind in ChipKind::ALL {
        let is_refused = |_: &usize| {
            let chip = dice.chip(kind);
            compiled_job(&mut dice, &chip).is_none()
        };
        let refused = (0..models_of_a_kind).filter(is_refused).count();
        let counts = format!("{kind:?}: {refused} of {models_of_a_kind} configs were refused");
        println!("{counts}");
        assert!(refused as f64 <= MOST_REFUSED * models_of_a_kind as f64, "{counts}");
    }
}

/// A dense core refuses none of the models that are drawn.
#[test]
fn random_programs_for_dense_cores_pass_the_checker() {
    let mut dice = dice();
    for _ in 0..(soak_setting("SOAK_CASES") / CASES_FOR_A_COMPILED_DENSE_MODEL).max(FEWEST_COMPILED_MODELS) {
        let format = dice.pick(&MX_FORMATS);
        let cells = dice.pick(&[1, 1, 2, 3, 4, 6, 8, 16, 32, 48, 127, 128]);
        let cores = dice.pick(&[1, 1, 1, 1, 2, 3, 4]);
        let chip = dice.dense_chip(format, cells, cores);
        assert!(compiled_job(&mut dice, &chip).is_some());
    }
}

/// Draws a chip, and models that fit it.
fn jobs_on_one_chip(dice: &mut Dice, kind: ChipKind) -> Vec<(Job, String)> {
    // Some chips refuse most models, because their formats lie far apart.
    const CHIPS_TO_TRY: usize = 5;
    const MODELS_TO_TRY: usize = 4 * MODELS_ON_A_CHIP;
    for _ in 0..CHIPS_TO_TRY {
        let chip = dice.chip(kind);
        let jobs = Vec::from_iter(
            (0..MODELS_TO_TRY).filter_map(|_| compiled_job(dice, &chip)).take(MODELS_ON_A_CHIP),
        );
        if jobs.len() == MODELS_ON_A_CHIP {
            return jobs;
        }
    }
    panic!("{CHIPS_TO_TRY} chips of the kind {kind:?} each refused most of {MODELS_TO_TRY} models");
}

/// Compares two steps and some generated tokens with the golden model's, with a memory of random timing.
fn trains_and_generates(dice: &mut Dice, job: &Job) -> anyhow::Result<()> {
    const STEPS: u64 = 2;
    let dram = Dram { latency: dice.size(80) as u64, stalls: dice.pick(&[0, 10, 60]), ..Dram::default() };
    // With the count of examples that `diff` works out, both runs share one build.
    let examples = STEPS * job.config.train.batch as u64;
    let options = Options { return_delay_ns: dice.0.below(31) as f64, dram, examples, ..Options::default() };
    diff(job, STEPS, options.clone(), None)?.check()?;
    generates(job, &options).map(drop)
}

#[test]
fn random_chips_on_axi_train_random_models_bit_exact() {
    /// The chip after the first of each format has 1,024 multipliers, which only `make soak` has time for.
    const LARGE: (usize, usize) = (MX_FORMATS.len(), 32);
    let chips = (soak_setting("SOAK_CASES") / CASES_FOR_A_SIMULATED_DENSE_CHIP).max(MX_FORMATS.len());
    let mut dice = dice();
    let mut failures = Vec::new();
    for (number, format) in (0..chips).zip(MX_FORMATS.into_iter().cycle()) {
        let cores = if number > LARGE.0 { dice.pick(&[1, 1, 1, 1, 1, 1, 1, 2, 3, 4]) } else { 1 };
        // A simulator's build grows with the cells of all cores.
        let choices: &[usize] = if number < LARGE.0 || cores > 1 { &[1, 2] } else { &[1, 2, 3, 4, 6, 8] };
        let cells = if number == LARGE.0 { LARGE.1 } else { dice.pick(choices) };
        let chip = dice.dense_chip(format, cells, cores);
        let (job, settings) = compiled_job(&mut dice, &chip).expect("a dense core takes every model");
        match trains_and_generates(&mut dice, &job) {
            Ok(()) => println!("chip {number} is bit-exact: {}", chip.settings),
            Err(error) => {
                eprintln!("chip {number}: {settings}\n{error:#}");
                failures.push(number);
            }
        }
    }
    assert!(failures.is_empty(), "of {chips} chips, these failed: {failures:?}");
}

#[test]
fn random_chips_train_random_models_bit_exact() {
    let chips = (soak_setting("SOAK_CASES") / CASES_FOR_A_SIMULATED_CHIP).max(ChipKind::ALL.len());
    let mut dice = dice();
    let mut failures = Vec::new();
    for (number, kind) in (0..chips).zip(ChipKind::ALL.into_iter().cycle()) {
        for (job, settings) in jobs_on_one_chip(&mut dice, kind) {
            if let Err(error) = trains_and_generates(&mut dice, &job) {
                eprintln!("chip {number}: {settings}\n{error:#}");
                failures.push(number);
            }
        }
        let exact = MODELS_ON_A_CHIP - failures.iter().filter(|&&failed| failed == number).count();
        println!("chip {number}: {exact} of {MODELS_ON_A_CHIP} models bit-exact");
    }
    assert!(failures.is_empty(), "of {chips} chips, these failed: {failures:?}");
}
