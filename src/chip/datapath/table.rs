//! The constant tables of `numerics::tables`, as logic.

use crate::{
    hdl::{Error, Module, Signal, Type, ports},
    isa::Core,
};

/// A longer table would make its module hard to read, so it gets a module and a file of its own.
const MOST_ENTRIES_IN_PLACE: usize = 64;

ports! {
    parameters(index_type: Type, entry_type: Type);
    input index: index_type;
    output entry: entry_type;
}

/// A wire with the entry that `index` points at.
pub fn table<'m>(
    chip: &Core,
    name: &str,
    index: Signal<'m>,
    entry_type: Type,
    entries: &[i32],
) -> Result<Signal<'m>, Error> {
    if entries.len() <= MOST_ENTRIES_IN_PLACE {
        return Ok(index.lookup(name, entry_type, entries));
    }
    let header = format!("A combinational table of {} constants.", entries.len());
    let m = Module::new(format!("{}_{name}_table", chip.name), header);
    let ports = Ports::declare(&m, index.ty(), entry_type);
    ports.entry.drive(ports.index.lookup("entry", entry_type, entries));
    Ok(ports.finish()?.place(index.module(), name).connect(Inputs { index }).entry)
}
