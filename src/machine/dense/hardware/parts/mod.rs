//! The small parts that several units are built from.

pub mod adder;
pub mod bits;
pub mod counters;
pub mod fields;
pub mod fifo;
pub mod float;
pub mod gearbox;
pub mod minifloat;
pub mod ram;
pub mod stages;
