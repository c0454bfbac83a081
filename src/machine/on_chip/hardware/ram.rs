//! Places a RAM. It is made of the process's macros, or is a hand-written module that a user or an FPGA
//! replaces.
//!
//! A *macro* is a block of RAM that the foundry has laid out. A *bank* is one of the RAMs that the data
//! memory reads side by side.

use super::RamCore;
use super::macro_ram::macro_ram;
use crate::hdl::{Error, RamAccess, Signal};

/// The name of the RAM module for `contents`, which is `bank` or `program`.
///
/// Single-port RAMs get a module for each use. An FPGA has only a few large single-port RAMs, and so replaces
/// only the banks' module with them.
pub fn module_name(chip: &RamCore, contents: &str) -> String {
    if chip.single_port { format!("{}_{contents}_ram", chip.name) } else { format!("{}_ram", chip.name) }
}

/// Places a RAM of so many words as the instance `name`, and returns its read data. The addresses are cut to
/// the RAM's size.
pub fn ram<'m>(
    chip: &RamCore,
    contents: &str,
    name: &str,
    words: usize,
    access: RamAccess<'m>,
) -> Result<Signal<'m>, Error> {
    let shape = access.shape(words);
    let definition = match chip.macro_process.is_some() {
        true => macro_ram(chip, shape)?.into(),
        false => shape.hand_written(&module_name(chip, contents), chip.single_port),
    };
    Ok(access.place(name, definition, shape, chip.single_port))
}
