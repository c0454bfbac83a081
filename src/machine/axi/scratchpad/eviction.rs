//! Chooses the lines for a new window, by what it would cost to evict the windows that lie there.
//!
//! A *window* is the copy of a region of a tensor in the scratchpad, the chip's own RAM. It is *dirty* if it has been
//! written and not yet stored. A *tile* is the part of a graph node that one instruction computes. A *line* is the
//! `side` elements that memory gives in one access, and a *square* is `side` consecutive lines. A *footprint* is the
//! shape of the lines that a window takes.

use std::ops::Range;

use super::{
    WindowSite,
    cache::{Cache, TILES_TO_TRANSFER},
    window::Window,
};
use crate::{
    compiler::{Footprint, Lowering},
    graph::Role,
    isa::Half,
    machine::axi::{bus_bytes, region::Region},
};

/// Roughly the cycles that a transfer costs besides its beats.
const TRANSFER_OVERHEAD_CYCLES: u64 = 20;
/// Moving a window again counts half as much if its next reader is so many tiles away. The later a window is read,
/// the likelier it is to be evicted anyway.
const TILES_TO_HALVE_COST: u64 = 16;
/// A store that has no tile to hide behind stops the array, and so counts so many times its beats.
const EXPOSED_STORE_WEIGHT: u64 = 2;

/// What evicting one window costs, roughly in cycles.
#[derive(Clone, Copy)]
struct EvictionCost {
    /// For the transfers that the eviction causes. These add up over the evicted windows.
    transfers: u64,
    /// For waiting until the window's lines are free. Only the longest wait counts.
    wait: u64,
}

impl Cache<'_> {
    /// The cheapest place for a window that `tile` needs, in its tensor's preferred RAM if any place there is possible.
    /// `wished_load` is the tile before which the window's load should stand, if the window is loaded.
    pub(super) fn choose_site(
        &self,
        tile: usize,
        wished_load: Option<usize>,
        region: Region,
    ) -> Option<WindowSite> {
        let Lowering { graph, chip, .. } = *self.lowering;
        let tensor = &graph[region.tensor];
        let is_narrow = !matches!(tensor.role, Role::Input(_)) && tensor.format().bits <= chip.half_bits();
        let halves = if is_narrow { &[Half::Low, Half::High][..] } else { &[Half::Both] };
        let footprint = region.footprint(graph, chip.side);
        let mut rams = Vec::from_iter(chip.ram_lines());
        rams.rotate_left(self.wishes[region.tensor.0].ram);
        let (first, footprint) = rams.iter().find_map(|ram| {
            let places = halves.iter().filter_map(|&half| {
                let footprint = Footprint { half, ..footprint };
                Some((self.cheapest_lines(tile, wished_load, footprint, ram)?, footprint))
            });
            places.min_by_key(|&(place, _)| place).map(|((_, first), footprint)| (first, footprint))
        })?;
        Some(WindowSite { region, first, footprint })
    }

    /// The cost of the cheapest place for a footprint within the lines `ram`, and that place's first line.
    fn cheapest_lines(
        &self,
        tile: usize,
        wished_load: Option<usize>,
        footprint: Footprint,
        ram: &Range<usize>,
    ) -> Option<(u64, usize)> {
        let size = footprint.end(0);
        let others = Vec::from_iter(self.windows.iter().filter(|window| window.meets(ram, footprint.half)));
        let costs = Vec::from_iter(others.iter().map(|window| self.eviction_cost(window, tile, wished_load)));
        let cost_at = |first: usize| {
            let mut total = EvictionCost { transfers: 0, wait: 0 };
            for (window, cost) in others.iter().zip(&costs) {
                if window.meets(&(first..first + size), footprint.half) {
                    let cost = (*cost)?;
                    total.transfers += cost.transfers;
                    total.wait = total.wait.max(cost.wait);
                }
            }
            Some(total.transfers + total.wait)
        };

        // The best place touches an end of the RAM or another window.
        let align_down = |line: usize| line / footprint.alignment * footprint.alignment;
        let highest = align_down(ram.end.checked_sub(size)?);
        let beside_windows = others.iter().flat_map(|window| {
            [
                window.lines().end.next_multiple_of(footprint.alignment),
                align_down(window.site.first.saturating_sub(size)),
            ]
        });
        let candidates = [ram.start, highest].into_iter().chain(beside_windows);
        // At equal cost, vectors go to the top and matrices to the bottom, so that vectors break up no squares.
        let is_vector = footprint.alignment == 1;
        candidates
            .filter(|first| (ram.start..=highest).contains(first))
            .filter_map(|first| Some((cost_at(first)?, first)))
            .min_by_key(|&(cost, first)| (cost, if is_vector { ram.end - first } else { first }))
    }

    /// Gives `None` for a window that `tile` itself uses, which cannot be evicted.
    fn eviction_cost(
        &self,
        window: &Window,
        tile: usize,
        wished_load: Option<usize>,
    ) -> Option<EvictionCost> {
        if window.after.tile == Some(tile) {
            return None;
        }
        let Lowering { graph, chip, .. } = *self.lowering;
        let WindowSite { region, footprint, .. } = &window.site;
        let halves = if footprint.half == Half::Both { 2 } else { 1 };
        let half_lines = region.rows.len() * region.panels.len() * halves;
        let beats = (half_lines * chip.half_line_bytes() / bus_bytes(chip)) as u64;

        let mut transfers = 0;
        if let Some(reader) = window.next_read.filter(|_| window.is_valid) {
            // The window must be loaded again. A dirty temporary must also be stored, which it otherwise never is.
            let trips = 1 + u64::from(window.is_dirty && !window.is_permanent(graph));
            let tiles_to_reader = reader.saturating_sub(tile) as u64;
            transfers += (beats + TRANSFER_OVERHEAD_CYCLES) * trips * TILES_TO_HALVE_COST
                / (TILES_TO_HALVE_COST + tiles_to_reader);
        }
        // The first tile before which a transfer may touch the window's lines.
        let free_before = window.after.tile.map_or(0, |used| used + TILES_TO_TRANSFER).min(tile + 1);
        let is_stored = window.must_be_stored(graph) || window.after.store.is_some();
        if is_stored && free_before + 1 >= tile {
            transfers += EXPOSED_STORE_WEIGHT * beats;
        }

        // A load waits for the last use of the lines and for their store. A write waits for the store alone.
        let unused_at = wished_load.map_or(0, |_| self.start_of_move(free_before));
        let writer = window.last_write.filter(|_| is_stored);
        let stored_at = writer.map_or(0, |writer| self.start_cycles[tile.min(writer + 1)] + beats);
        let needed_at =
            wished_load.map_or(self.start_cycles[tile], |before_tile| self.start_of_move(before_tile));
        Some(EvictionCost { transfers, wait: unused_at.max(stored_at).saturating_sub(needed_at) })
    }
}
