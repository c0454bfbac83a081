//! The inner loop of a matrix product in AVX-512, whose VNNI multiplies and adds 32 halves in one instruction.

use std::arch::x86_64::*;

use super::{
    lanes::{Group, LANES},
    tile::{Sixteen, SixteenLines},
};

pub fn sixteen() -> Option<Sixteen> {
    let is_there = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni");
    // SAFETY: the processor has both features.
    is_there.then_some(|a, b| unsafe { dots(a, b) })
}

#[target_feature(enable = "avx512f,avx512vnni")]
fn dots(a: &[Group], [first, second]: [&[Group]; 2]) -> SixteenLines {
    // SAFETY: a block is 32 bytes, and aligned to them.
    let load = |block: &Group| unsafe { _mm256_load_si256(std::ptr::from_ref(block).cast()) };
    let mut sums = [_mm512_setzero_si512(); LANES];
    for ((a, first), second) in a.iter().zip(first).zip(second) {
        let lines = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(load(first)), load(second));
        for (sum, pair) in sums.iter_mut().zip(&a.0) {
            *sum = _mm512_dpwssd_epi32(*sum, lines, _mm512_set1_epi32(pair.get()));
        }
    }
    // SAFETY: both are 128 integers, for which any bits will do.
    unsafe { std::mem::transmute::<[__m512i; LANES], SixteenLines>(sums) }
}
