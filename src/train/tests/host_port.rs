//! The Wishbone port's handling of an empty slot, of a queue that is refilled during a run, and of a refused
//! access.
//!
//! The queue is the examples that the host has written into the chip's memory, each in a slot.

use super::lock_step::{TINY, job};
use crate::{
    engine::{Engine, Golden},
    host::Slot,
    isa::{
        HostBytes,
        host::{WordRegister, control, mode, status},
    },
    machine::compile,
    sim::{Commands, Options, Session},
    train::Job,
};

const START: u32 = 1 << control::START | 1 << control::REWIND;

fn loaded() -> (Job, Session) {
    let job = job("microgpt", &[TINY, "hardware.multipliers=2 hardware.queue=4"]);
    let program = compile(&job.config, &job.graph, None).unwrap();
    let mut session = Session::new(&job.config, &job.graph, program, &Options::default()).unwrap();
    session.load(&job.tensors).unwrap();
    (job, session)
}

/// Adds the commands that write the examples of `steps` into their slots of the queue.
fn fill(commands: &mut Commands, job: &Job, steps: std::ops::Range<u64>) {
    let program = compile(&job.config, &job.graph, None).unwrap();
    let train = &job.config.train;
    let batches = job.dataset.batches(train, steps.clone());
    let slots = Slot::of_steps(train, steps.start, &batches);
    for HostBytes { address, bytes } in program.queue_blocks(&job.graph, steps.start as usize, &slots) {
        for (word, bytes) in (address as u32 / 4..).zip(bytes.as_chunks().0) {
            commands.write(word, u32::from_le_bytes(*bytes));
        }
    }
}

fn last_answer(session: &mut Session, commands: &mut Commands) -> u64 {
    session.exchange(commands).unwrap().last().unwrap().bits
}

#[test]
fn a_slot_that_was_never_filled_ends_the_run_with_a_fault() {
    let (job, mut session) = loaded();
    let mut commands = Commands::default();
    fill(&mut commands, &job, 0..1);
    commands
        .write(WordRegister::Steps as u32, 3)
        .write(WordRegister::Control as u32, START)
        .idle(4)
        .run(1 << 20);
    assert_eq!(
        last_answer(&mut session, commands.read(WordRegister::Control as u32)),
        1 << status::DONE | 1 << status::FAULT
    );
    assert_eq!(last_answer(&mut session, Commands::default().read(WordRegister::Steps as u32)), 2);
}

#[test]
fn a_queue_that_is_refilled_during_a_run_trains_the_golden_weights() {
    let (job, mut session) = loaded();
    let mut commands = Commands::default();
    commands.write(WordRegister::Mode as u32, 1 << mode::REFILLS);
    fill(&mut commands, &job, 0..3);
    commands.write(WordRegister::Steps as u32, 3).write(WordRegister::Control as u32, START);
    fill(&mut commands, &job, 3..4);
    commands.write(WordRegister::MoreSteps as u32, 1).read(WordRegister::Control as u32);
    assert_eq!(last_answer(&mut session, &mut commands), 1 << status::BUSY);
    assert_eq!(
        last_answer(&mut session, Commands::default().run(1 << 20).read(WordRegister::Control as u32)),
        1 << status::DONE
    );

    let mut golden = Golden::new(&job.graph, &job.config.train);
    golden.load(&job.tensors).unwrap();
    golden.steps(0, &job.dataset.batches(&job.config.train, 0..4)).unwrap();
    assert_eq!(
        session.forward(&crate::data::Example::unscored(&[0, 1, 2])).unwrap(),
        golden.logits(&[0, 1, 2]).unwrap()
    );
}

#[test]
fn a_refusal_may_be_acknowledged_and_is_then_remembered() {
    let (_, mut session) = loaded();
    let register = WordRegister::Mode as u32;
    let acks = 1 << mode::ACKS_REFUSALS;
    let mut commands = Commands::default();
    commands.write(register, acks).write(7, 0).read(register).write(register, 0).read(register);
    let answers = session.exchange(&mut commands).unwrap();
    assert_eq!([answers[0].bits, answers[1].bits], [u64::from(acks | 1 << mode::REFUSED), 0]);
    assert!(session.exchange(Commands::default().write(7, 0)).is_err());
}
