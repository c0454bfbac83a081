//! Decides what lies where in the scratchpad, and when it is loaded and stored. The scratchpad is a cache whose
//! every miss is known in advance.
//!
//! A *window* is the scratchpad's copy of a region of a tensor. A window is *dirty* if it has been written and not
//! yet stored, and no other valid window then overlaps its region. A load is put well ahead of its reader, and a
//! store right behind its writer, so that both run beside the arithmetic.
//!
//! The scratchpad is the chip's own RAM, and a *line* is the elements that it gives in one access. A *tile* is the part
//! of a graph node that one instruction computes. Its *ports* are its operands and its result.

mod cache;
mod eviction;
mod window;

use self::cache::Cache;
use super::{region::Region, tiles::Tiles};
use crate::{
    compiler::{Footprint, Lowering, Section, Wish},
    graph::{Role, TensorId},
    isa::TransferDirection,
};

/// Where a window lies in the scratchpad.
#[derive(Clone, Debug)]
pub struct WindowSite {
    pub region: Region,
    /// The window's first line.
    pub first: usize,
    pub footprint: Footprint,
}

/// A move's place in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MoveOrder {
    pub before_tile: usize,
    /// Of the moves of one direction before the same tile, those with a lower number go first.
    pub number: usize,
}

/// The last tile, the last load and the last store that must have finished before something may start.
#[derive(Clone, Copy, Debug, Default)]
pub struct After {
    pub tile: Option<usize>,
    pub load: Option<MoveOrder>,
    pub store: Option<MoveOrder>,
}

impl After {
    fn and(self, other: Self) -> Self {
        Self {
            tile: self.tile.max(other.tile),
            load: self.load.max(other.load),
            store: self.store.max(other.store),
        }
    }
}

/// A load or a store of one window. It becomes one transfer instruction for each half of a word that it moves.
pub struct Move {
    pub order: MoveOrder,
    pub direction: TransferDirection,
    pub site: WindowSite,
    /// The tile that reads the loaded window, or that wrote the stored one.
    pub serves: usize,
    pub after: After,
    /// For a load of one token's row: the embedding table, and the token's position.
    pub token: Option<(TensorId, usize)>,
}

#[derive(Default)]
pub struct Schedule {
    pub moves: Vec<Move>,
    /// For each tile, the window at each of its ports, and what the tile waits for.
    pub tiles: Vec<([Option<WindowSite>; 4], After)>,
}

/// Gives `None` if the operands of some tile do not fit the scratchpad together.
pub fn schedule(tiles: &Tiles, wishes: &[Wish], lowering: &Lowering) -> Option<Schedule> {
    let mut cache = Cache::new(tiles, wishes, lowering);
    for (index, tile) in tiles.all.iter().enumerate() {
        cache.serve(index)?;
        let next = index + 1;
        match tile.section {
            section if tiles.all.get(next).is_some_and(|next| next.section == section) => {}
            // The host may stop the chip after the forward pass, and read the outputs.
            Section::Forward => {
                cache.store_dirty(next, |window| lowering.graph.is_output(window.site.region.tensor))
            }
            // A jump may also lead to the next section, which so cannot rely on anything in the scratchpad.
            _ => cache.empty(next),
        }
    }
    Some(cache.schedule)
}

/// An example's inputs lie together in one slot of memory, which is loaded whole. So the first stands for them all.
pub fn slot_tensor(lowering: &Lowering) -> TensorId {
    let graph = lowering.graph;
    graph.ids().find(|&id| matches!(graph[id].role, Role::Input(_))).expect("a model has an input")
}
