//! PyTorch checks the float engine, which checks the plain golden engine, which checks the fast one.

mod memory;
mod pytorch;
