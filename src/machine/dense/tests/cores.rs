//! Interprets a program on several cores, which take turns at random, so that a missing wait gives wrong weights.

use crate::{
    isa::dense::{Command, ControlFlow, Coordination, Operation, RunMode, Transfer},
    machine::dense::interpreter::{Interpreter, Run},
    numerics::random::Random,
};

/// One core's part in a run.
struct CoreState {
    run: Run,
    is_running: bool,
    spill_offset: usize,
    /// These three count from the last barrier.
    examples: usize,
    stores: usize,
    awaited_stores: usize,
}

/// Runs one step or one forward pass. `memory` is lent to whichever core runs.
pub fn run(cores: &mut [Interpreter], memory: &mut Vec<u8>, program: &[Command], mode: RunMode) {
    let start = |_| CoreState {
        run: Run { counter: 0, mode, steps: 1 },
        is_running: true,
        spill_offset: 0,
        examples: 0,
        stores: 0,
        awaited_stores: 0,
    };
    let mut states = Vec::from_iter((0..cores.len()).map(start));
    let mut random = Random::keyed(&[program.len() as u64]);
    let next = |state: &CoreState| program[state.run.counter].operation;
    let meets = |state: &CoreState| {
        state.is_running
            && (next(state).is_barrier()
                || matches!(next(state), Operation::Control(ControlFlow::EndStep { .. })))
    };
    while states.iter().any(|state| state.is_running) {
        if states.iter().all(meets) {
            for (core, state) in cores.iter_mut().zip(&mut states) {
                state.is_running = core.execute(next(state), &mut state.run);
                [state.examples, state.stores, state.awaited_stores] = [0; 3];
            }
            continue;
        }
        let can_go = |states: &[CoreState], number: usize| {
            let state = &states[number];
            let previous = &states[(number + states.len() - 1) % states.len()];
            let has_come = |count| state.examples == 0 || state.awaited_stores + count <= previous.stores;
            state.is_running && !meets(state) && next(state).awaited_stores().is_none_or(has_come)
        };
        let free = Vec::from_iter((0..cores.len()).filter(|&number| can_go(&states, number)));
        assert!(!free.is_empty(), "the cores wait for each other");
        // A core runs for long stretches, so that it overtakes the others wherever the program lets it.
        let number = random.pick(&free);
        std::mem::swap(&mut cores[number].memory, memory);
        for _ in 0..=random.below(program.len()) {
            if can_go(&states, number) {
                let state = &mut states[number];
                let operation = state.own(next(state));
                state.is_running = cores[number].execute(operation, &mut state.run);
                state.coordinate(operation, number, cores.len());
            }
        }
        std::mem::swap(&mut cores[number].memory, memory);
    }
}

impl CoreState {
    /// Moves a spill to this core's bytes.
    fn own(&self, mut operation: Operation) -> Operation {
        if let Operation::Load(Transfer { is_spill: true, address, .. })
        | Operation::Store(Transfer { is_spill: true, address, .. }) = &mut operation
        {
            *address += self.spill_offset;
        }
        operation
    }

    fn coordinate(&mut self, operation: Operation, number: usize, cores: usize) {
        match operation {
            Operation::Store(_) => self.stores += 1,
            Operation::Control(ControlFlow::EndExample { .. }) => self.examples += 1,
            Operation::Control(ControlFlow::Coordinate(coordination)) => match coordination {
                Coordination::JumpUnlessCore { core, target } if core != number => self.run.counter = target,
                Coordination::JumpUnlessTurn { target } if self.examples % cores != number => {
                    self.run.counter = target
                }
                Coordination::MoveSpill { offset } => self.spill_offset = offset,
                Coordination::AwaitStores { count } if self.examples > 0 => self.awaited_stores += count,
                _ => {}
            },
            _ => {}
        }
    }
}
