//! The constant tables of `numerics::tables`.

use crate::{
    hdl::{Module, Signal, Type},
    isa::Core,
};

/// A longer table would bury the logic around it, and gets a file of its own.
const MOST_ENTRIES_IN_PLACE: usize = 64;

/// A wire with the entry that `index` points at.
pub fn table<'m>(chip: &Core, name: &str, index: Signal<'m>, ty: Type, entries: &[i32]) -> Signal<'m> {
    if entries.len() <= MOST_ENTRIES_IN_PLACE {
        return index.lookup(name, ty, entries);
    }
    let header = format!("A table of {} constants, with no register.", entries.len());
    let unit = Module::new(format!("{}_{name}_table", chip.name), header);
    unit.output("entry", unit.input("index", index.ty()).lookup("entry", ty, entries));
    let definition = unit.finish().expect("a table's entries fit its type");
    index.module().instance(name, &definition).connect("index", index).output("entry")
}
