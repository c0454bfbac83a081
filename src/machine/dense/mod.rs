//! The dense core: its hardware, its compiler and its cycle model. `isa/dense/` has its instruction set.

#[cfg(test)]
mod interpreter;
