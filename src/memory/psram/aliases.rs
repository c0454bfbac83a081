//! A weight that is multiplied at its master's top bytes needs no copy: those are the master's first planes.

use crate::{
    config::Config,
    graph::{Graph, TensorId},
    isa::Chip,
};

pub fn find(config: &Config, graph: &Graph, chip: &Chip) -> Vec<(TensorId, TensorId)> {
    if config.train.changes_weights_while_read() {
        return Vec::new();
    }
    let low_bits = 8 * (chip.word_bytes() - chip.operand_bytes()) as i32;
    let copies = graph.prologue.iter().filter_map(|node| Some((node.out, node.addend?.operand().tensor)));
    let is_top_of = |copy: TensorId, master: TensorId| {
        let (copy, master) = (graph[copy].format, graph[master].format);
        copy.integer() == master.integer()
            && master.fraction - copy.fraction == low_bits
            && master.bits > 8 * chip.operand_bytes() as u32
    };
    copies.filter(|&(copy, master)| is_top_of(copy, master)).collect()
}
