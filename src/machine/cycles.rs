//! What a cycle model gives: the time that a program takes, without a simulation. The *array* is the multipliers.

use std::{
    iter::Sum,
    ops::{Add, Mul},
};

use serde::Serialize;

/// A count of cycles, split by what the chip does in them.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cycles {
    /// The array takes in operands.
    pub arithmetic: f64,
    /// The array waits for memory.
    pub memory: f64,
    /// The array waits for results that are still in the pipeline.
    pub latency: f64,
    /// The bytes that cross the bus to the system's memory during these cycles.
    #[serde(skip)]
    pub bus_bytes: f64,
}

impl Cycles {
    pub fn total(self) -> f64 {
        self.arithmetic + self.memory + self.latency
    }
}

impl Add for Cycles {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            arithmetic: self.arithmetic + other.arithmetic,
            memory: self.memory + other.memory,
            latency: self.latency + other.latency,
            bus_bytes: self.bus_bytes + other.bus_bytes,
        }
    }
}

impl Mul<f64> for Cycles {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self {
            arithmetic: self.arithmetic * times,
            memory: self.memory * times,
            latency: self.latency * times,
            bus_bytes: self.bus_bytes * times,
        }
    }
}

impl Sum for Cycles {
    fn sum<I: Iterator<Item = Self>>(cycles: I) -> Self {
        cycles.fold(Self::default(), Add::add)
    }
}
