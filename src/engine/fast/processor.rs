//! Chooses the kernels that suit the processor, as the program runs.

#[cfg(target_arch = "x86_64")]
use pulp::x86::V3;

#[cfg(target_arch = "x86_64")]
use super::{instructions::InstructionSet, x86::Avx512};

/// A set of instructions. A value that names one proves that the processor has it.
#[derive(Clone, Copy, Debug)]
pub enum Processor {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(V3, Avx512),
}

impl Processor {
    /// The sets that this processor has, from the slowest to the fastest.
    pub fn available() -> Vec<Self> {
        let all = [
            Some(Self::Portable),
            #[cfg(target_arch = "x86_64")]
            V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            Avx512::try_new().map(|wide| Self::Avx512(wide.eight(), wide)),
        ];
        all.into_iter().flatten().collect()
    }

    pub fn fastest() -> Self {
        Self::available().pop().unwrap_or(Self::Portable)
    }
}

/// Compiles an expression as a function of its own, with the instructions of `$simd`. With `move`, the
/// values that it uses are passed in registers.
macro_rules! kernel {
    ($simd:expr, move $body:expr) => {
        $crate::engine::fast::instructions::InstructionSet::run(
            $simd,
            #[inline(always)]
            move || $body,
        )
    };
    ($simd:expr, $body:expr) => {
        $crate::engine::fast::instructions::InstructionSet::run(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use kernel;

/// Keeps rare work out of the kernel that calls it, which would otherwise prepare for that work on every call.
#[inline(never)]
pub fn out_of_line(work: impl FnOnce()) {
    work();
}

/// Tells the compiler that the branch which calls this is seldom taken.
#[cold]
#[inline(always)]
pub fn rare() {}

/// Evaluates `$body` as a kernel, with `$simd` as the processor's instructions for eight lanes.
macro_rules! with_simd {
    ($processor:expr, |$simd:ident| $body:expr) => {{
        use $crate::engine::fast::processor::{Processor, kernel};
        match $processor {
            Processor::Portable => {
                let $simd = pulp::Scalar256b;
                kernel!($simd, $body)
            }
            #[cfg(target_arch = "x86_64")]
            Processor::Avx2($simd) | Processor::Avx512($simd, _) => kernel!($simd, $body),
        }
    }};
}
pub(crate) use with_simd;
