//! Joins the units of a top module by the names of their ports.

use crate::hdl::{Definition, Instance, Module};

/// Drives each open input of `unit` from the first of `sources` that has an output of that name.
pub fn feed<'m>(unit: Instance<'m>, sources: &[Instance<'m>]) {
    let outputs: Vec<_> = sources.iter().map(|&source| (source, source.output_names())).collect();
    unit.connect_all(|port| {
        let (source, _) = outputs.iter().find(|(_, names)| names.iter().any(|name| name == port))?;
        Some(source.output(port))
    });
}

/// Places a unit, and makes those of its inputs that `is_pin` picks inputs of the module.
pub fn place_at_pins<'m>(
    m: &'m Module,
    name: &str,
    unit: &Definition,
    is_pin: impl Fn(&str) -> bool,
) -> Instance<'m> {
    let instance = m.instance(name, unit);
    for port in instance.input_names().iter().filter(|port| is_pin(port)) {
        let pins = unit.ports().iter().filter(|pin| pin.name == *port);
        pins.for_each(|pin| _ = instance.connect(port, m.input(port, pin.ty)));
    }
    instance
}
