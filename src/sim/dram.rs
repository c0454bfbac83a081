//! How the simulated system's memory behaves, for a chip on AXI.

use crate::machine::dense::ROUND_TRIP;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dram {
    /// The cycles from an address to its data or its response.
    pub latency: u64,
    /// The share of cycles in which each channel is held up, in percent. It is below 100.
    pub stalls: u64,
    /// Whether several cores share one bus. Otherwise each has its own.
    pub is_shared: bool,
    /// An address, counted from the base, that the model answers with an error.
    pub error: Option<usize>,
}

impl Default for Dram {
    fn default() -> Self {
        Self { latency: ROUND_TRIP, stalls: 0, is_shared: false, error: None }
    }
}

impl Dram {
    pub(super) fn arguments(self) -> Vec<String> {
        let mut arguments =
            vec![format!("+dram_latency={}", self.latency), format!("+dram_stalls={}", self.stalls)];
        arguments.extend(self.is_shared.then(|| "+dram_shared".into()));
        arguments.extend(self.error.map(|address| format!("+dram_error={address}")));
        arguments
    }

    /// At most how many times longer a program takes than with the default memory.
    pub(super) fn slowdown(self) -> u64 {
        self.latency.div_ceil(ROUND_TRIP) * 100_u64.div_ceil(100 - self.stalls)
    }
}
