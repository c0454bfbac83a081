//! The noise with which a gradient is rounded as it is cut into blocks.
//!
//! Rounding to nearest would drop every element below half of the smallest one in its block, such as the gradients
//! of unlikely classes, and that bias adds up over a run. With noise, each element is right on average.
//!
//! A *line* is the row of `a`, or the column of `b`, that a block belongs to. The noise is a multiple of the line
//! plus a multiple of the depth, from a random start, so a chip needs only adders for it.

use crate::numerics::noise;

/// The steps of the R2 sequence, in 16 bits. They spread the noise of neighbouring elements evenly.
pub const LINE_STEP: u16 = 0xc13f;
pub const DEPTH_STEP: u16 = 0x91e1;

/// The 16-bit phase of one element, whose high byte is its noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dither(pub u16);

impl Dither {
    /// The phase at line 0 and depth 0 of the node called `name`, for the example with this [key](noise::key).
    pub fn new(key: u16, name: &str) -> Self {
        Self(key.wrapping_add(noise::salt(name)))
    }

    /// The phase so many lines and depths further on.
    #[inline(always)]
    pub fn at(self, line: usize, depth: usize) -> Self {
        let along_line = LINE_STEP.wrapping_mul(line as u16);
        Self(self.0.wrapping_add(along_line).wrapping_add(DEPTH_STEP.wrapping_mul(depth as u16)))
    }

    /// What is added to an element's magnitude before it is rounded down, in 256ths of the distance between the two
    /// nearest elements.
    #[inline(always)]
    pub fn noise(self) -> u8 {
        (self.0 >> u8::BITS) as u8
    }
}
