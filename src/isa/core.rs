//! The parameters of the units that every kind of machine shares: the sequencer, the array and write-back.
//!
//! Those units take a [`Core`], from which neither the [`super::FixedChip`] nor its kind of machine can be reached. Each
//! option here says what one unit does. `FixedChip::new` chooses the options that suit the machine.
//!
//! A *machine* is a chip's kind of memory, with the units that reach it. The *sequencer* has the program counter. The
//! *array* of multipliers has rows and *lanes*, its columns. *Write-back* turns the array's exact sums into stored
//! results. A *run* lasts from the host's start until the chip halts.

use std::ops::Deref;

use super::{CoreSpec, Encoding, Pipeline};

/// It dereferences to its [`CoreSpec`], so `core.rows` and `core.sum_bits()` read the spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Core {
    pub(super) spec: CoreSpec,
    pub(super) id: u16,
    pub(super) encoding: Encoding,
    pub(super) pipeline: Pipeline,
    /// An instruction starts before the one before it has ended, even while that one still writes what it will
    /// read. So an instruction says what it must wait for, and each stage of the pipeline has its own copy of the
    /// fields that it reads.
    pub overlaps_instructions: bool,
    /// Registers and lookup tables do not switch while they are idle, which costs area and saves power.
    pub gates_idle_logic: bool,
    pub sequencer: SequencerOptions,
    pub array: ArrayOptions,
    pub write_back: WriteBackOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SequencerOptions {
    /// The host can add steps to a run that is under way.
    pub adds_steps: bool,
    /// The host can run one instruction at a time, and the program counter stays where the chip halted.
    pub single_steps: bool,
    /// The width of the count of saturations.
    pub saturation_bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayOptions {
    /// The first two rows can also work side by side, as one row of twice the lanes.
    pub folds: bool,
    pub sums: SumStorage,
}

/// Where a sum is kept while its products are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SumStorage {
    /// In the multiplier's own register until it is complete. Complete sums leave the array one row a cycle.
    InArray,
    /// In that register for a series of products, and outside the array from one series to the next.
    OutsideBetweenRuns,
    /// Outside the array: each product is added to a sum that comes in, and goes straight out again.
    Outside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteBackOptions {
    /// The number of logarithm units, if there are fewer than lanes.
    pub shared_logarithms: Option<usize>,
    /// A register follows the logarithm's table.
    pub pipelines_logarithm: bool,
}

impl ArrayOptions {
    /// Whether sums leave the array one row a cycle. Otherwise all rows' sums are outputs at once.
    pub fn drains_rows(self) -> bool {
        self.sums == SumStorage::InArray
    }

    /// Whether a sum can start from a partial sum that was kept outside the array.
    pub fn resumes_sums(self) -> bool {
        self.sums != SumStorage::InArray
    }
}

impl Deref for Core {
    type Target = CoreSpec;

    fn deref(&self) -> &CoreSpec {
        &self.spec
    }
}

impl Core {
    /// What the chip reports to the host, and what a program checks first.
    pub fn id(&self) -> u16 {
        self.id
    }

    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    pub fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    /// The number of logarithm units.
    pub fn logarithms(&self) -> usize {
        self.write_back.shared_logarithms.unwrap_or(self.lanes)
    }

    /// The cycles that a row of logarithms spends in write-back.
    pub fn logarithm_passes(&self) -> usize {
        self.lanes / self.logarithms()
    }

    /// One bit for each RAM in which one read of `a`, with one element for each row of the array, may go on from one
    /// square (an aligned block of `side` by `side` elements) into the next. An attention head's features need that,
    /// since they start at any column.
    pub fn crossing_rams(&self) -> u32 {
        const ALL: u32 = u32::MAX;
        const FIRST: u32 = 1;
        match (self.rows, self.array.folds) {
            // One element crosses nothing. Two rows seldom need to, and folding keeps them busy instead.
            (1, _) | (2, true) => 0,
            // The first RAM of an array that folds keeps its odd and its even squares apart, and cannot read across
            // them.
            (_, true) => ALL & !FIRST,
            (_, false) => ALL,
        }
    }
}
