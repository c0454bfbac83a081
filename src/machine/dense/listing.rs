//! The program and the map of its memory, as text for people to read.

use std::fmt::Write;

use super::{DenseEntry, DenseProgram, Home};
use crate::{
    graph::TensorId,
    isa::dense::{
        Addition, Combine, ControlFlow, Extent, INSTRUCTION_BYTES, Operation, Source, Unit, Vector,
        VectorTerm, Waits,
    },
};

fn indices(extent: Extent) -> String {
    format!("{}..{}", extent.start, extent.start + extent.count)
}

impl DenseProgram {
    /// A line for each instruction: its index, its waits, what it does, and its node.
    pub fn listing(&self) -> String {
        let mut text = "# The waits say how many earlier loads, stores, products and vector instructions may be unfinished.\n\
                        # A tile is `tensor[rows, columns]`.\n"
            .to_owned();
        for (index, entry) in self.entries.iter().enumerate() {
            if index == 0 || self.entries[index - 1].part != entry.part {
                writeln!(text, "\n{:?}:", entry.part).expect("a string takes any text");
            }
            let wait = |unit: Unit| match entry.command.waits.0[unit as usize] {
                Waits::MOST => " -".to_owned(),
                count => format!("{count:2}"),
            };
            let node =
                entry.source.map_or(String::new(), |source| format!("  # {}", source.node(&self.graph).name));
            writeln!(text, "{index:6}  {}  {}{node}", Unit::ALL.map(wait).join(" "), self.describe(entry))
                .expect("a string takes any text");
        }
        text
    }

    /// A line for each part of the chip's memory, and for each field of a slot.
    pub fn memory_map(&self) -> String {
        let line = |address: usize, bytes: usize, name: &str| format!("{address:#010x} {bytes:12}  {name}\n");
        let homes = |in_slot: bool| {
            let homes = self
                .homes
                .iter()
                .enumerate()
                .filter_map(|(id, home)| Some(((*home)?, &self.graph[TensorId(id)])));
            let mut homes = Vec::from_iter(homes.filter(|(home, _)| home.is_in_slot == in_slot));
            homes.sort_by_key(|(home, _)| home.matrix.address);
            String::from_iter(homes.into_iter().map(|(Home { matrix, .. }, tensor)| {
                let name =
                    format!("{} [{}, {}] {}", tensor.name, matrix.rows, matrix.columns, tensor.encoding);
                line(matrix.address, matrix.bytes(), &name)
            }))
        };
        [
            format!(
                "# {} bytes in all, of which {} are activations.\n",
                self.memory_bytes(),
                self.spill.len()
            ),
            "# address         bytes\n".into(),
            line(0, self.entries.len() * INSTRUCTION_BYTES, "the program"),
            line(
                self.queue.address,
                self.queue.slots * self.queue.slot_bytes,
                &format!("the queue of {} slots", self.queue.slots),
            ),
            homes(false),
            line(self.spill.start, self.spill.len(), "tiles that wait for room in the scratchpad"),
            "\n# In each slot, after its header:\n".into(),
            homes(true),
        ]
        .concat()
    }

    fn tile_name(&self, tile: Option<usize>) -> String {
        let tile = &self.tiles[tile.expect("the instruction uses a tile here")];
        format!("{}[{:?}, {:?}]", self.graph[tile.tensor].name, tile.rows, tile.columns)
    }

    fn describe(&self, entry: &DenseEntry) -> String {
        match &entry.command.operation {
            Operation::Load(load) => {
                format!("load      {} to line {}", self.tile_name(entry.writes), load.window.line)
            }
            Operation::Store(store) => {
                format!("store     {} from line {}", self.tile_name(entry.reads[0]), store.window.line)
            }
            Operation::Multiply(multiply) => format!(
                "multiply  set {} {} {} x {}, rows {}, columns {}, depth {}",
                multiply.set,
                if multiply.accumulates { "+=" } else { "=" },
                self.tile_name(entry.reads[0]),
                self.tile_name(entry.reads[1]),
                indices(multiply.rows),
                indices(multiply.columns),
                indices(multiply.depth)
            ),
            Operation::Vector(vector) => format!(
                "vector    {} = {}, outer {}, inner {}",
                self.tile_name(entry.writes),
                self.formula(entry, vector),
                indices(vector.outer),
                indices(vector.inner)
            ),
            Operation::Control(ControlFlow::Coordinate(coordination)) => format!("{coordination:?}"),
            Operation::Control(flow) => format!("{flow:?}"),
        }
    }

    fn formula(&self, entry: &DenseEntry, vector: &Vector) -> String {
        let sources = [vector.a, vector.b, vector.c];
        let [a, b, c] = std::array::from_fn(|index| match sources[index] {
            Source::Constant(value) => format!("{value:?}"),
            Source::Scratchpad(_) => self.tile_name(entry.reads[index]),
            Source::Accumulators { set } => format!("set {set}"),
        });
        let sign = if vector.negates { "-" } else { "" };
        let term = match vector.term {
            VectorTerm::Product => format!("{sign}{a} * {b}"),
            VectorTerm::Times(function) => format!("{sign}{a} * {function:?}({b})"),
            VectorTerm::Copy => format!("{sign}{b}"),
            VectorTerm::Select(_) => format!("{sign}one_hot({a}) * {b}"),
        };
        let total = match (vector.combine, vector.addition) {
            (Combine::Each, Addition::Add) if vector.c == Source::Constant(0.0) => term,
            (Combine::Each, Addition::Add) => format!("{term} + {c}"),
            (Combine::Each, Addition::Mask) => format!("{term} where {c} is not 0"),
            (Combine::Sum, _) => format!("{c} + sum({term})"),
            (Combine::Max, _) => format!("max({c}, {term})"),
        };
        if vector.has_relu { format!("relu({total})") } else { total }
    }
}
