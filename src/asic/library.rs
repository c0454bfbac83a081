//! What the PDK's Liberty file says of each cell: its area and its logic.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::{cells::StandardCell, flow::read_text};
use crate::{error::Failure, process::Cells};

pub struct Library(BTreeMap<String, LibraryCell>);

#[derive(Default)]
struct LibraryCell {
    area_um2: f64,
    /// The cell's ports as Verilog declares them, such as `input A`.
    ports: Vec<String>,
    assignments: Vec<String>,
}

impl Library {
    /// Reads the typical corner's file, which LibreLane's resolved settings name.
    pub fn of_run(resolved: &Value) -> Result<Self> {
        // LibreLane 3.1 has renamed LIB.
        let mut corners = ["CELL_LIBS", "LIB"].iter().filter_map(|key| resolved[key].as_object()).flatten();
        let path = corners
            .find(|(corner, _)| ["_tt_", "_typ_"].iter().any(|typical| corner.contains(typical)))
            .and_then(|(_, files)| files[0].as_str());
        let path =
            path.ok_or_else(|| Failure::Tool("LibreLane's settings name no typical library".into()))?;
        Ok(Self::parse(&read_text(path.as_ref())?))
    }

    /// Parses a Liberty file. It relies on there being one statement a line, as in the PDKs' files.
    pub fn parse(liberty: &str) -> Self {
        let mut kinds = BTreeMap::<String, LibraryCell>::new();
        let mut cell = "";
        let mut pin = "";
        for line in liberty.lines() {
            let Some((key, value)) = line.split_once([':', '(']) else { continue };
            let (key, value) = (key.trim(), value.trim_matches([' ', '"', ';', '{']));
            let name = value.trim_matches(['"', ')']);
            match (key, kinds.get_mut(cell)) {
                ("cell", _) => {
                    cell = name;
                    kinds.insert(name.into(), LibraryCell::default());
                }
                ("pin", _) => pin = name,
                ("pg_pin", _) => pin = "",
                ("area", Some(kind)) => kind.area_um2 = value.parse().unwrap_or_default(),
                ("direction", Some(kind)) if !pin.is_empty() && value != "internal" => {
                    kind.ports.push(format!("{value} {pin}"));
                }
                ("function", Some(kind)) => {
                    // Liberty's `*` and `+` are AND and OR. In Verilog, a sum of one bit would be XOR.
                    let function = value.replace('*', "&").replace('+', "|");
                    kind.assignments.push(format!("assign {pin} = {function};"));
                }
                _ => {}
            }
        }
        Self(kinds)
    }

    pub fn area_um2(&self, cell: &StandardCell) -> Result<f64> {
        Ok(self.kind(cell.kind)?.area_um2)
    }

    pub fn area_by_unit(&self, cells: &[StandardCell]) -> Result<BTreeMap<String, f64>> {
        let mut units = BTreeMap::new();
        for cell in cells {
            *units.entry(cell.unit()).or_default() += self.area_um2(cell)?;
        }
        units.values_mut().for_each(|area: &mut f64| *area = area.round());
        Ok(units)
    }

    /// Writes a Verilog module for each kind of cell in `netlist`. Verilator cannot read the PDK's own models,
    /// which use user-defined primitives.
    pub fn verilog_models(&self, cells: &Cells, netlist: &str) -> String {
        let names: BTreeSet<&str> =
            netlist.split_whitespace().filter(|word| word.starts_with(cells.prefix)).collect();
        let model = |name: &str| {
            let family = cells
                .sequential_models
                .iter()
                .find(|(family, _)| name[cells.prefix.len()..].starts_with(family));
            // Fill cells and well taps are not in the Liberty file, and get an empty module.
            let Some(kind) = self.0.get(name) else { return format!("module {name} (); endmodule\n") };
            let body = family.map_or_else(|| kind.assignments.join(" "), |(_, body)| (*body).into());
            format!("module {name} ({}); {body} endmodule\n", kind.ports.join(", "))
        };
        names.into_iter().map(model).collect()
    }

    fn kind(&self, name: &str) -> Result<&LibraryCell> {
        self.0.get(name).ok_or_else(|| Failure::Tool(format!("the library has no cell {name}")).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_gets_the_operators_of_verilog() {
        let liberty = "cell (a21oi) {\n area : 9.0;\n pin (Y) {\n direction : \"output\";\n\
            function : \"!((A1*A2)+B1)\";\n }\n pin (B1) {\n direction : \"input\";\n }\n}\n";
        let library = Library::parse(liberty);
        let kind = library.kind("a21oi").unwrap();
        assert_eq!(kind.assignments, ["assign Y = !((A1&A2)|B1);"]);
        assert_eq!(kind.ports, ["output Y", "input B1"]);
    }
}
