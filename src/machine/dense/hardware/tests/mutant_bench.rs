//! Runs the tests of random programs, of cancelling sums and of faults on Verilog that has mutants in it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{
    bench::{self, CoreBench},
    cancelling::assert_sums_cancel,
    faults,
    programs::{assert_agrees, core_for},
};
use crate::isa::dense::DenseCore;

/// The longest loop of the random programs. It is longer than a block.
const SIZE: usize = 40;
const PROGRAMS: u64 = 30;
const OPERATIONS: usize = 30;

pub struct MutantBench {
    core: DenseCore,
    bench: CoreBench,
}

impl MutantBench {
    /// The start of each module's name.
    pub const NAME: &str = bench::CHIP_NAME;

    /// The core is `like`, but with a scratchpad that suits the programs. `plant` puts the mutants into its files.
    pub fn new(like: DenseCore, plant: impl FnOnce(&[(String, String)]) -> Vec<(String, String)>) -> Self {
        let core = core_for(like.element, like.cells, like.lanes, like.bus_bits, SIZE);
        Self { core, bench: CoreBench::verilator_with(&core, plant(&bench::files_of(&core)), true) }
    }

    /// A test that fails prints why.
    pub fn passes(&self, mutant: usize) -> bool {
        self.bench.mutant.set(mutant);
        let tests = || {
            faults::ALL.iter().for_each(|test| test(&self.bench));
            assert_sums_cancel(&self.bench, &self.core);
            (0..PROGRAMS).for_each(|seed| assert_agrees(&self.bench, self.core, seed, OPERATIONS, SIZE));
        };
        catch_unwind(AssertUnwindSafe(tests)).is_ok()
    }
}
