//! What a job in a block-scaled format owes to its data, its length and the run that it continues.

use std::ops::ControlFlow;

use crate::{
    checkpoint::Checkpoint,
    config::Config,
    train::{EngineKind, Job, TrainingLoop, unobserved},
};

fn job(settings: &str, from: Option<Checkpoint>) -> Job {
    let config = Config::load("microgpt", &Vec::from_iter(settings.split_whitespace())).unwrap();
    Job::load(config, from).unwrap().with_points(&mut unobserved).unwrap()
}

fn trained(job: Job) -> Checkpoint {
    let mut training = TrainingLoop::new(job, EngineKind::Golden).unwrap();
    training.run(|_| Ok(ControlFlow::Continue(()))).unwrap();
    training.checkpoint().unwrap()
}

#[test]
fn the_graph_depends_on_neither_the_data_nor_the_length_of_the_run() {
    for optimizer in ["sgd", "momentum train.clip=1", "adam train.reduction=mean"] {
        let shared = format!(
            "numerics.format=mxint8 model.vocab=40 train.weight_decay=0.1 train.optimizer={optimizer}"
        );
        let [short, long] = [
            "train.steps=10",
            "train.steps=1000000 train.warmup_steps=50 data.path=tests/fixtures/differences.txt data.format=stream",
        ]
        .map(|run| job(&format!("{shared} {run}"), None));
        assert_ne!(short.config.train.learning_rate, long.config.train.learning_rate);
        assert_eq!(long.rehearsal_steps(), 0);
        assert!(short.graph.nodes().eq(long.graph.nodes()), "{optimizer}");
        assert_eq!(format!("{:?}", short.graph.tensors), format!("{:?}", long.graph.tensors));
    }
}

/// Rare letters have variances that fixed point rounds to zero, beside momenta that it does not.
#[test]
fn adam_takes_no_huge_step_from_the_state_that_fixed_point_left() {
    const RATE: f64 = 0.001;
    let adam = format!("train.optimizer=adam train.learning_rate={RATE} train.schedule=constant");
    let before = trained(job(&format!("{adam} numerics.variance=Q20.4 train.steps=30"), None));
    let continued = job(&format!("{adam} numerics.format=mxint8 train.steps=31"), Some(before.clone()));
    assert_eq!(continued.first_step, 30);
    let after = trained(continued);
    for parameter in after.config.parameters() {
        let pairs = before.tensors[&parameter.name].iter().zip(after.tensors[&parameter.name].iter());
        let largest_step = pairs.map(|(before, after)| (after - before).abs()).fold(0.0, f64::max);
        assert!(largest_step > 0.0 && largest_step < 4.0 * RATE, "{}: {largest_step}", parameter.name);
    }
}
