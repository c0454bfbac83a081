//! The parts of ops that are particular to block-scaled arithmetic.
//!
//! Whole matrices are BF16. A vector with an element for each row, such as a sum, is `Float32`.

pub mod attention;
pub mod heads;
pub mod loss;
pub mod norm;
mod softmax;
pub mod swiglu;
