//! Finds the weights that need no copy. A weight as multiplied is often just the top bits of its master weight.
//! Some memories can give those bits alone: they are the master's first planes, or the high half of its words.
//!
//! A *master* weight is the wide value that training updates. A *plane* is a region of memory that holds the same
//! part of every element, such as its top byte.

use std::collections::BTreeMap;

use crate::{
    graph::{Graph, TensorId},
    isa::FixedChip,
};

/// Each weight that can be read from the top bits of its master, with that master.
pub fn find_aliases(graph: &Graph, chip: &FixedChip) -> BTreeMap<TensorId, TensorId> {
    let (top_bits, low_bits) = match chip.machine().has_planes() {
        _ if graph.training.changes_weights_while_read() => return BTreeMap::new(),
        true => (8 * chip.operand_bytes() as u32, 8 * (chip.word_bytes() - chip.operand_bytes()) as u32),
        false if chip.machine().packs() => (chip.half_bits(), chip.half_bits()),
        false => return BTreeMap::new(),
    };
    let copies = graph.prologue.iter().filter_map(|node| Some((node.out, node.addend?.operand().tensor)));
    let is_top_of = |copy: TensorId, master: TensorId| {
        let copy = graph[copy].format();
        let master = graph[master].format();
        copy.integer() == master.integer()
            && master.fraction - copy.fraction == low_bits as i32
            && master.bits > top_bits
    };
    copies.filter(|&(copy, master)| is_top_of(copy, master)).collect()
}
