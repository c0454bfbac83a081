//! The inner loop of a matrix product in AVX-512, whose VNNI extension does 32 16-bit multiply-adds in one
//! instruction.

use std::arch::x86_64::*;

use super::{
    lanes::{LANES, Vector},
    microkernel::{Dots16, Kernel16},
};

/// The kernel that computes the dot products for an 8 by 16 block of results at once, if this processor can run it.
pub fn kernel16() -> Option<Kernel16> {
    let is_present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni");
    // SAFETY: `dots` needs only these two features, and the closure is returned only if the processor has both.
    is_present.then_some(|a, b| unsafe { dots(a, b) })
}

#[target_feature(enable = "avx512f,avx512vnni")]
fn dots(a: &[Vector], [first, second]: [&[Vector]; 2]) -> Dots16 {
    // SAFETY: the load reads 32 bytes aligned to 32, which is the size and the alignment of a `Vector`.
    let load = |vector: &Vector| unsafe { _mm256_load_si256(std::ptr::from_ref(vector).cast()) };
    let mut sums = [_mm512_setzero_si512(); LANES];
    for ((a, first), second) in a.iter().zip(first).zip(second) {
        let lines = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(load(first)), load(second));
        for (sum, pair) in sums.iter_mut().zip(&a.0) {
            *sum = _mm512_dpwssd_epi32(*sum, lines, _mm512_set1_epi32(pair.get()));
        }
    }
    // SAFETY: both types are 128 `i32` with no padding, and every bit pattern is valid for both.
    unsafe { std::mem::transmute::<[__m512i; LANES], Dots16>(sums) }
}
