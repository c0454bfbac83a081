//! Cuts eight blocks at once, as [`Block`](crate::numerics::mx::Block) cuts one. Each lane has a block of its own,
//! and the vectors follow the depth, so that no step compares or moves values across lanes.

use super::{
    run::{RunBuffer, VectorRun},
    simd::{Bits8, EXPONENT, FRACTION_BITS, LANES, SIGN, Simd8, SimdVector},
};
use crate::{
    graph::{Axis, Cutting},
    numerics::mx::{
        Dither, Element, SMALLEST,
        dither::{DEPTH_STEP, LINE_STEP},
        power_of_two,
    },
};

/// The elements of a block that fill 32 bits, as bytes.
pub const QUAD_DEPTH: usize = 4;
/// The bits of this float plus a small integer are those of their sum as floats. So adding it rounds to nearest.
const ROUNDER: f32 = (3 << (FRACTION_BITS - 1)) as f32;
/// A block of zeros is cut as if it had this peak, which is below any other value. Its unit is then a normal `f32`.
const LEAST_PEAK: f32 = SMALLEST / 4.0;
const ONE: u32 = 1f32.to_bits();
/// How far each lane's phase is ahead of the first lane's. A phase lies in the high half of its lane.
const LANE_PHASES: Bits8 = {
    let mut phases = [0; LANES];
    let mut lane = 0;
    while lane < LANES {
        phases[lane] = (LINE_STEP.wrapping_mul(lane as u16) as u32) << u16::BITS;
        lane += 1;
    }
    phases
};

#[derive(Clone, Copy)]
pub struct Cutter {
    pub element: Element,
    pub cutting: Cutting,
    /// The phase at line 0 and depth 0.
    pub dither: Dither,
}

/// Eight blocks.
pub struct CutBlocks<'a, S: Simd8> {
    /// The elements as integers, in units. Zeros fill the last quad.
    pub quads: &'a [[Bits8; QUAD_DEPTH]],
    /// The real value of each block's unit.
    pub units: SimdVector<S>,
    pub are_zero: bool,
}

impl Cutter {
    /// `buffer` starts with the values of `run`, which goes along the depth of one block. Their elements replace them.
    #[inline(always)]
    pub fn cut<'a, S: Simd8>(self, simd: S, run: &VectorRun, buffer: &'a mut RunBuffer) -> CutBlocks<'a, S> {
        for padding in &mut buffer[run.count..][..QUAD_DEPTH - 1] {
            *padding = [0; LANES];
        }
        let quads = &mut buffer.as_chunks_mut().0[..run.count.div_ceil(QUAD_DEPTH)];
        let mut peaks = simd.vector(0);
        for &mut [first, second, third, fourth] in &mut *quads {
            let earlier = simd.vector(first).magnitude().max(simd.vector(second).magnitude());
            peaks =
                peaks.max(earlier.max(simd.vector(third).magnitude().max(simd.vector(fourth).magnitude())));
        }
        let units = if self.cutting == Cutting::Prescaled {
            let largest = self.element.largest() as f32;
            for value in quads.as_flattened_mut() {
                *value = simd.vector(*value).max_floats(-largest).min_floats(largest).bits();
            }
            simd.vector(power_of_two(self.element.unit_exponent()) as f32)
        } else {
            // Subtracting the bits of floats divides them. The fraction's ones then round up to a power of two.
            let most_units = (self.element.most_units() as f32).to_bits();
            (peaks.max(LEAST_PEAK) - most_units + (ONE + (1 << FRACTION_BITS) - 1)) & EXPONENT
        };
        let inverses = simd.vector(2 * ONE) - units;
        match (self.element == Element::Int8, self.cutting == Cutting::Dithered) {
            (true, false) => self.round::<S, true, false>(simd, run, inverses, quads),
            (true, true) => self.round::<S, true, true>(simd, run, inverses, quads),
            (false, false) => self.round::<S, false, false>(simd, run, inverses, quads),
            (false, true) => self.round::<S, false, true>(simd, run, inverses, quads),
        }
        CutBlocks { quads, units, are_zero: peaks.bits() == [0; LANES] }
    }

    /// `inverses` has the reciprocal of each block's unit. With `IS_EVEN`, all elements are one unit apart.
    #[inline(always)]
    fn round<S: Simd8, const IS_EVEN: bool, const IS_DITHERED: bool>(
        self,
        simd: S,
        run: &VectorRun,
        inverses: SimdVector<S>,
        quads: &mut [[Bits8; QUAD_DEPTH]],
    ) {
        let first_phase = self.dither.at(run.first[run.across as usize], run.first[Axis::Depth as usize]);
        let mut phases = simd.vector(u32::from(first_phase.0) << u16::BITS) + LANE_PHASES;
        // Up to twice this many units, every integer is an element. Each octave above doubles their distance.
        let last_even_octave = ONE + ((self.element.precision() - 1) << FRACTION_BITS);
        for quad in quads {
            for slot in quad {
                let value = simd.vector(*slot);
                let mut octaves = simd.vector(0);
                if !IS_EVEN {
                    octaves =
                        (value.multiply_floats(inverses) & EXPONENT).max(last_even_octave) - last_even_octave;
                }
                let per_distance = inverses - octaves;
                let distances = if IS_DITHERED {
                    let noise = (phases >> (u32::BITS - u8::BITS)).to_floats() ^ (value & SIGN);
                    phases = phases + (u32::from(DEPTH_STEP) << u16::BITS);
                    noise.multiply_add(1.0 / 256.0, value.multiply_floats(per_distance)).to_integers()
                } else {
                    value.multiply_add(per_distance, ROUNDER) - ROUNDER
                };
                *slot = (distances << (octaves >> FRACTION_BITS)).bits();
            }
        }
    }
}
