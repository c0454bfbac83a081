//! A window: the scratchpad's copy of a region of a tensor.
//!
//! The scratchpad is the chip's own RAM, and a *line* is the words that it gives in one access. A window takes the low
//! half, the high half or the whole of each word of its lines. A *tile* is the part of a graph node that one
//! instruction computes.

use std::ops::Range;

use super::{After, WindowSite};
use crate::{
    graph::{Graph, Role},
    isa::Half,
};

pub struct Window {
    pub site: WindowSite,
    /// The contents may be read. A window that is not valid is kept only to say when its lines become free.
    pub is_valid: bool,
    pub is_dirty: bool,
    /// The last tile that used the window, the load that filled it, and the last store from it.
    pub after: After,
    /// The last tile that wrote it.
    pub last_write: Option<usize>,
    /// The next tile that reads any of its region.
    pub next_read: Option<usize>,
}

impl Window {
    pub fn lines(&self) -> Range<usize> {
        self.site.first..self.site.footprint.end(self.site.first)
    }

    /// Whether the window takes any of this half of these lines.
    pub fn meets(&self, lines: &Range<usize>, half: Half) -> bool {
        let own_lines = self.lines();
        let own_half = self.site.footprint.half;
        own_lines.start < lines.end
            && lines.start < own_lines.end
            && (own_half == half || [own_half, half].contains(&Half::Both))
    }

    /// Whether the system's memory must get the window's tensor even if no later tile reads it.
    pub fn is_permanent(&self, graph: &Graph) -> bool {
        let id = self.site.region.tensor;
        !matches!(graph[id].role, Role::Temporary | Role::Scores) || graph.is_output(id) || id == graph.loss
    }

    /// Whether the window has results that would be missed if its lines were taken without a store.
    pub fn must_be_stored(&self, graph: &Graph) -> bool {
        self.is_dirty && (self.next_read.is_some() || self.is_permanent(graph))
    }
}
