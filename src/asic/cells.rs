//! The standard cells of a netlist or a layout: their output nets, their places, and the unit of the design that each
//! belongs to.

use crate::process::Cells;

/// Cells that place-and-route adds belong to no unit of the design, and are counted under these two names.
pub const CLOCK_TREE: &str = "clock tree";
pub const REPEATERS: &str = "repeaters, diodes";

#[derive(Debug, Default, PartialEq)]
pub struct StandardCell<'a> {
    pub kind: &'a str,
    /// The path of the cell's instance, without Verilog's escapes.
    pub name: String,
    /// Each output pin, with the Verilog expression of its net. It is empty for a cell from a layout.
    pub outputs: Vec<(&'a str, &'a str)>,
    /// The cell's lower left corner. It is zero for a cell from a netlist.
    pub place_um: (f64, f64),
}

impl StandardCell<'_> {
    /// The cell's *unit*, which is the outermost module instance that holds it, not counting the instance `core`.
    /// Numbered instances, such as `lane_0` and `lane_1`, count as one unit.
    pub fn unit(&self) -> String {
        let path = self.name.strip_prefix("core.").unwrap_or(&self.name);
        match path.split_once('.') {
            _ if ["clkbuf_", "clkload", "delaybuf_"].iter().any(|start| path.starts_with(start)) => {
                CLOCK_TREE
            }
            Some((instance, _)) if !path.starts_with("ANTENNA") => {
                instance.trim_end_matches(|symbol: char| symbol.is_ascii_digit() || symbol == '_')
            }
            None if path.starts_with('_') => "glue",
            _ => REPEATERS,
        }
        .into()
    }

    /// Fill cells, well taps and decoupling capacitors have no logic, and are left out of every area.
    fn is_filler(&self) -> bool {
        ["_fill", "_tap", "_decap"].iter().any(|kind| self.kind.contains(kind))
    }
}

/// The cells of a structural Verilog netlist.
pub fn netlist_cells<'a>(cells: &Cells, netlist: &'a str) -> Vec<StandardCell<'a>> {
    let cell = |statement| {
        let (kind, rest) = str::trim_start(statement).split_once(' ')?;
        let (name, connections) = rest.split_once('(').filter(|_| kind.starts_with(cells.prefix))?;
        let pins = connections.split(',').filter_map(|connection| {
            let (pin, net) = connection.trim_start().strip_prefix('.')?.split_once('(')?;
            Some((pin, net.split(')').next()?))
                .filter(|(pin, net)| cells.output_pins.contains(pin) && !net.is_empty())
        });
        Some(StandardCell {
            kind,
            name: name.trim().replace('\\', ""),
            outputs: pins.collect(),
            ..StandardCell::default()
        })
    };
    netlist.split(';').filter_map(cell).filter(|cell| !cell.is_filler()).collect()
}

/// The cells of a DEF file, in which each reads `- name kind ... + PLACED ( x y ) N ;`.
pub fn layout_cells(def: &str) -> Vec<StandardCell<'_>> {
    let components = def.split("END COMPONENTS").next().unwrap_or_default();
    let cell = |statement| {
        let words: Vec<&str> = str::split_whitespace(statement).collect();
        let ["-", name, kind, .., "(", x, y, ")", _] = words[..] else { return None };
        let microns = |nanometres: &str| Some(nanometres.parse::<f64>().ok()? / 1000.0);
        Some(StandardCell {
            kind,
            name: name.replace('\\', ""),
            place_um: (microns(x)?, microns(y)?),
            outputs: Vec::new(),
        })
    };
    components.split(';').filter_map(cell).filter(|cell| !cell.is_filler()).collect()
}
