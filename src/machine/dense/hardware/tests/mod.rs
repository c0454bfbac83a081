//! The Verilog against the interpreter, and against each way in which a run can go wrong.

mod bench;
mod cancelling;
mod faults;
mod lint;
mod mutant_bench;
mod programs;
mod random_program;
mod speed;

pub use mutant_bench::MutantBench;
