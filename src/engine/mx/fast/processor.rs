//! Chooses the kernels that suit the processor, as the program runs.

#[cfg(target_arch = "x86_64")]
use pulp::x86::V3;

#[cfg(target_arch = "x86_64")]
use super::x86::VnniKernel;

/// A set of instructions. A value that names one proves that the processor has it.
#[derive(Clone, Copy, Debug)]
pub enum Processor {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(V3),
    /// Only the integer dot products use AVX-512. All else uses AVX2.
    #[cfg(target_arch = "x86_64")]
    Vnni(V3, VnniKernel),
}

impl Processor {
    /// The sets that this processor has, from the slowest to the fastest.
    pub fn available() -> Vec<Self> {
        let all = [
            Some(Self::Portable),
            #[cfg(target_arch = "x86_64")]
            V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            V3::try_new().zip(VnniKernel::try_new()).map(|(simd, kernel)| Self::Vnni(simd, kernel)),
        ];
        all.into_iter().flatten().collect()
    }

    pub fn fastest() -> Self {
        Self::available().pop().unwrap_or(Self::Portable)
    }
}

/// Evaluates `$body` with `$simd` as the processor's [`Simd8`](super::simd::Simd8). The body is compiled once for each.
macro_rules! with_simd {
    ($processor:expr, |$simd:ident| $body:expr) => {{
        use $crate::engine::mx::fast::{processor::Processor, simd::Simd8};
        match $processor {
            Processor::Portable => {
                let $simd = pulp::Scalar256b;
                Simd8::run(
                    $simd,
                    #[inline(never)]
                    || $body,
                )
            }
            #[cfg(target_arch = "x86_64")]
            Processor::Avx2($simd) | Processor::Vnni($simd, _) => Simd8::run(
                $simd,
                #[inline(always)]
                || $body,
            ),
        }
    }};
}
pub(super) use with_simd;
