//! A run that is shared among several simulators must be the run of one.

use anyhow::Result;

use super::{
    axi::SMALL,
    lock_step::{TINY, job},
};
use crate::{
    machine::compile,
    sim::{ProfileRow, Session},
    train::{
        EngineKind, Job,
        engines::{loaded_engine, training_options},
        simulators::Simulators,
    },
};

const STRETCH: u64 = 2;

/// Takes the job's steps as the training loop does, and gives their cycles and their profile. The golden model skips
/// the step `skipped`, which the chip takes. With `checks`, it asks for a comparison after each stretch.
fn train(job: &Job, threads: usize, checks: bool, skipped: Option<u64>) -> Result<(u64, Vec<ProfileRow>)> {
    let train = &job.config.train;
    let mut golden = loaded_engine(EngineKind::Golden, &job.config, &job.graph, &job.tensors)?;
    let mut simulators = Simulators::new(job, STRETCH, threads)?;
    for step in 0..train.steps {
        if Some(step) != skipped {
            golden.steps(step, &job.dataset.batches(train, step..step + 1))?;
        }
        if (step + 1).is_multiple_of(STRETCH) || step + 1 == train.steps {
            simulators.follow(&mut *golden)?;
            if checks {
                simulators.check()?;
            }
        }
    }
    Ok((simulators.cycles, simulators.profile()?))
}

#[test]
fn the_number_of_simulators_changes_no_count() {
    for (preset, settings) in [
        ("microgpt", "train.steps=75 numerics.activations=Q2.14"),
        ("tinytapeout-small", "train.steps=7"),
        ("microgpt", &format!("train.steps=5 train.optimizer=adam train.batch=2 {SMALL}")),
    ] {
        let job = job(preset, &[TINY, settings]);
        let (cycles, profile) = train(&job, 1, false, None).unwrap();
        assert_eq!(profile.iter().map(|row| row.cycles).sum::<u64>(), cycles);
        assert!(train(&job, 3, true, None).unwrap() == (cycles, profile), "{settings}");
    }
}

#[test]
fn the_intervals_add_up_to_one_unbroken_simulation() {
    let job = job("microgpt", &[TINY, "train.steps=75"]);
    let Job { config, dataset, graph, tensors, .. } = &job;
    let program = compile(config, graph, None).unwrap();
    let mut session = Session::new(config, graph, program, &training_options(config)).unwrap();
    session.load(tensors).unwrap();
    for first in (0..75).step_by(STRETCH as usize) {
        session.steps(first, &dataset.batches(&config.train, first..75.min(first + STRETCH))).unwrap();
    }
    assert!(train(&job, 2, false, None).unwrap() == (session.cycles, session.profile().unwrap()));
}

#[test]
fn a_mismatch_is_reported_alike_at_the_end_of_its_interval() {
    let job = job("microgpt", &[TINY, "train.steps=75"]);
    let report = |threads, skipped| train(&job, threads, false, Some(skipped)).unwrap_err().to_string();
    let early = report(1, 0);
    let late = report(1, 74);
    assert!(late.contains("the RTL differs") && late.contains("diff --steps 75`"), "{late}");
    assert!(early.contains("the RTL differs") && !early.contains("diff --steps 75`"), "{early}");
    assert_eq!([report(3, 0), report(3, 74)], [early, late]);
}
