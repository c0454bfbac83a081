//! The instructions with which several cores share a training step. A chip of one core does not have them.
//!
//! All cores run one program, and each reads the header of every slot. They take the examples of a step in *turns*:
//! core 0 the first, core 1 the second, and so on around. The *previous core* of core 0 is the last.
//!
//! A weight's gradient must be summed in the order of the examples. So a core loads a piece of that sum only once the
//! previous core has stored it, and the cores follow each other through the backward pass.

/// A `target` is the index of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordination {
    JumpUnlessCore {
        core: usize,
        target: usize,
    },
    /// Jumps if the current example is another core's turn.
    JumpUnlessTurn {
        target: usize,
    },
    /// For the rest of the run, this core adds `offset` to the address of each transfer that
    /// [`is_spill`](super::Transfer::is_spill). It is a multiple of 32.
    MoveSpill {
        offset: usize,
    },
    /// Waits until every core has come to a barrier. The next example is then core 0's turn, and the first of its step.
    /// [`EndStep`](super::ControlFlow::EndStep) waits for every core too.
    Barrier,
    /// Waits until the previous core has finished `count` more stores than this core has awaited since the barrier. It
    /// does nothing in a step's first example. Unlike the other control instructions, it lets earlier instructions run
    /// on, and holds back only later ones.
    AwaitStores {
        count: usize,
    },
}
