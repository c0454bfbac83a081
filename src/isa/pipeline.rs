//! The pipeline's latencies.
//!
//! The chip has no interlock: the compiler decides how soon an instruction may read what another one wrote. So the
//! hardware, the compiler and the cycle models must agree on every latency, and all of them take it from here.
//!
//! An *issue* is a cycle in which the walker, the unit that runs an instruction's loops, starts one term of each sum
//! in the array of multipliers. A term's operands are its *factors*. *Write-back* adds an *addend*, such as a bias,
//! to each complete sum and rounds it. With on-chip RAM, the cycles after the issue that completes a sum are these:
//!
//! ```text
//! 0  the issue
//! 1  the factors' addresses reach the RAM                 address_latency
//! 3  the factors reach the array                          read_latency
//!    the addend is asked for                              addend_turn
//! 5  the product is added, and the row enters write-back  accumulate_latency
//! 6  the sum and the addend reach write-back
//! 8  a factor that is asked for now would meet the write  result_turn
//! 9  the result is written                                written_after
//!    a factor that is asked for now finds the result      readable_after
//! ```
//!
//! These are for the array's first row. Each further row leaves the array one cycle later.

/// The cycles from a row's coordinates entering write-back until its results are in the result register.
pub const WRITE_BACK_LATENCY: usize = 4;

/// Each latency counts the cycles from an issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pipeline {
    /// Until the operands' addresses reach the memory.
    pub address_latency: usize,
    /// Until the operands reach the array.
    pub read_latency: usize,
    /// Until the cycle in which the product is added to its sum.
    pub accumulate_latency: usize,
}

impl Pipeline {
    /// The operands come from on-chip RAM. Registers follow the address, the RAM, the rotation of its banks, the
    /// array's lookup tables and the multipliers.
    pub const FROM_RAM: Self = Self { address_latency: 1, read_latency: 3, accumulate_latency: 5 };

    /// The operands come from latches, as on a PSRAM chip. Registers follow the latches and the multipliers.
    pub const FROM_LATCHES: Self = Self { address_latency: 0, read_latency: 1, accumulate_latency: 2 };

    /// The cycles from the issue that completes a sum until its addend is asked for. The addend then reaches
    /// write-back together with the sum. A new issue in that cycle competes with the addend for its RAM.
    pub const fn addend_turn(self) -> usize {
        self.accumulate_latency + 1 - self.read_latency
    }

    /// The cycles from the issue that completes a sum until the cycle in which its result is written.
    pub const fn written_after(self) -> usize {
        self.accumulate_latency + WRITE_BACK_LATENCY
    }

    /// The cycles from the issue that completes a sum until the issue whose addresses reach the RAM together with
    /// the result. That issue still reads the old value, and a single-port RAM cannot serve it at all.
    pub const fn result_turn(self) -> usize {
        self.written_after() - self.address_latency
    }

    /// The cycles from the issue that completes a sum until the first issue that reads its result.
    pub const fn readable_after(self) -> usize {
        self.result_turn() + 1
    }

    /// The cycles from a row's [`Self::addend_turn`] to its [`Self::result_turn`].
    pub const fn addend_to_result(self) -> usize {
        self.result_turn() - self.addend_turn()
    }

    /// A lookup reads a token, and then goes to that token's row of an embedding. These are the cycles from asking
    /// memory for the token until the first issue that uses it. The token arrives like an operand, and then passes a
    /// register.
    pub const fn seek_cycles(self) -> usize {
        self.read_latency + 1
    }
}
