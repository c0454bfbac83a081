//! The parts of ops that are particular to fixed point. They divide by logarithms, choose the formats of their own
//! tensors, and guard against the drift that saturation and rounding would cause.

pub mod attention;
pub mod heads;
pub mod loss;
pub mod norm;
pub mod sigmoid;
mod softmax;
pub mod swiglu;

/// Ops add this to the base-2 logarithm of a fraction, such as a probability.
///
/// Such a logarithm is never above 0, while the fixed-point format of logarithms spans -8 to 8. With the headroom
/// added, the format holds fractions from 1 down to 2^-15.
pub const HEADROOM: i32 = 7;
