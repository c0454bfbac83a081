//! Goes through the tiles in order, and keeps track of the windows in the scratchpad.
//!
//! A *tile* is the part of a graph node that one instruction computes. Its *ports* are its two factors, what it adds to
//! their sum, and its result. A *window* is the copy of a region of a tensor in the scratchpad, the chip's own RAM. It
//! is *dirty* if it has been written and not yet stored. A *move* loads or stores a window, and *stands before* a tile
//! if it comes just before that tile in the program. A *line* is the elements that the scratchpad gives in one access.
//! A *capture* is a tile that copies a number from the example into a register.

use super::{After, Move, MoveOrder, Schedule, WindowSite, slot_tensor, window::Window};
use crate::{
    compiler::{Lowering, Section, Wish},
    graph::{Addend, Operand, Role},
    isa::{Port, SLOT_LINES, TransferDirection},
    machine::axi::{
        bus_bytes,
        region::Region,
        tiles::{Tile, TileWork, Tiles},
    },
};

/// A load goes at most so many tiles ahead of its reader. More would fill the queue of transfers, which stops the
/// sequencer and so the array.
const MOST_TILES_AHEAD: usize = 16;
/// An optimizer's tile has about twice as many transfers, so the queue fills after fewer tiles.
const MOST_OPTIMIZER_TILES_AHEAD: usize = MOST_TILES_AHEAD / 2;
/// An optimizer's tile waits for the bus about so many cycles for each cycle of its own.
const BUS_CYCLES_FOR_AN_UPDATE: u64 = 20;
/// The search for a window's next reader looks at no more than so many reads of its tensor.
const MOST_READS_AHEAD: usize = 256;
/// A transfer that waits for a tile stands before the tile so many places later. The tile in between then keeps the
/// array busy while the sequencer waits.
pub(super) const TILES_TO_TRANSFER: usize = 2;

pub struct Cache<'a> {
    tiles: &'a Tiles,
    /// By tensor, the RAM that it should lie in.
    pub(super) wishes: &'a [Wish],
    pub(super) lowering: &'a Lowering<'a>,
    /// By tile and by port, the region that the tile uses.
    needs: Vec<[Option<Region>; 4]>,
    /// By tensor, each tile and port that reads it, in order.
    reads: Vec<Vec<(usize, usize)>>,
    /// By tensor, its stores so far.
    stores: Vec<Vec<(Region, MoveOrder)>>,
    /// By tile, roughly the cycle in which it starts.
    pub(super) start_cycles: Vec<u64>,
    pub(super) windows: Vec<Window>,
    /// The last uses of all windows that have been forgotten. A new window may lie in their lines, and so waits.
    forgotten: After,
    /// Loads stay in the order in which they are planned, so the next one may not stand before an earlier tile.
    earliest_load: usize,
    pub schedule: Schedule,
}

/// The region that a tile uses at each port.
fn needs(tile: &Tile, lowering: &Lowering) -> [Option<Region>; 4] {
    let graph = lowering.graph;
    let side = lowering.chip.side;
    let slot = || Region {
        tensor: slot_tensor(lowering),
        rows: 0..SLOT_LINES,
        panels: 0..graph.positions.end.div_ceil(side),
    };
    let region = |operand: Operand, node| match graph[operand.tensor].role {
        Role::Input(_) => slot(),
        _ => Region::touched(operand, node, graph, side),
    };
    match &tile.work {
        TileWork::Capture(..) => [None, None, Some(slot()), None],
        TileWork::Token { task, .. } => {
            [None, None, Some(slot()), Some(region(task.node.out.each(), &task.node))]
        }
        TileWork::Node { task, plan: (orientation, loops) } => {
            let node = &task.node;
            let factors = orientation.factors(node);
            let out = (!loops.tile().pauses).then(|| node.out.each());
            [factors.map(|[a, _]| a), factors.map(|[_, b]| b), node.addend.map(Addend::operand), out]
                .map(|operand| operand.map(|operand| region(operand, node)))
        }
    }
}

/// A rough figure, which only decides how far ahead loads go and which windows give way.
fn rough_cycles(tile: &Tile, lowering: &Lowering) -> u64 {
    let issues = match &tile.work {
        TileWork::Node { plan: (_, loops), .. } => {
            loops.issue_cycles(lowering.chip, lowering.graph.positions.end)
        }
        _ => 1,
    };
    if tile.section == Section::Epilogue { issues * BUS_CYCLES_FOR_AN_UPDATE } else { issues }
}

impl<'a> Cache<'a> {
    pub fn new(tiles: &'a Tiles, wishes: &'a [Wish], lowering: &'a Lowering<'a>) -> Self {
        let tensors = lowering.graph.tensors.len();
        let needs = Vec::from_iter(tiles.all.iter().map(|tile| needs(tile, lowering)));
        let mut reads = vec![Vec::new(); tensors];
        let mut start_cycles = vec![0];
        for (index, (tile, needs)) in tiles.all.iter().zip(&needs).enumerate() {
            for (port, region) in needs[..Port::Out as usize].iter().enumerate() {
                region.iter().for_each(|region| reads[region.tensor.0].push((index, port)));
            }
            start_cycles.push(start_cycles[index] + rough_cycles(tile, lowering));
        }
        Self {
            tiles,
            wishes,
            lowering,
            needs,
            reads,
            stores: vec![Vec::new(); tensors],
            start_cycles,
            windows: Vec::new(),
            forgotten: After::default(),
            earliest_load: 0,
            schedule: Schedule::default(),
        }
    }

    /// Gives each port of a tile a window, and adds the tile to the schedule. Gives `None` if there is no room.
    pub fn serve(&mut self, tile: usize) -> Option<()> {
        let mut sites = <[Option<WindowSite>; 4]>::default();
        let mut after = After::default();
        for (port, region) in Port::ALL.into_iter().zip(self.needs[tile].clone()) {
            let Some(region) = region else { continue };
            let is_write = port == Port::Out;
            let found = self
                .windows
                .iter()
                .position(|window| window.is_valid && window.site.region.contains(&region));
            let index = found.or_else(|| self.open(tile, &region, is_write))?;
            let window = &mut self.windows[index];
            after = after.and(match is_write {
                // A write waits for a store that still reads its lines. It cannot overtake an earlier tile.
                true => After { tile: None, ..window.after },
                false => After { tile: window.last_write, load: window.after.load, store: None },
            });
            window.after.tile = Some(tile);
            sites[port as usize] = Some(window.site.clone());
        }
        if let Some(written) = &sites[Port::Out as usize] {
            self.note_write(tile, written);
        }
        for index in 0..self.windows.len() {
            if self.windows[index].after.tile == Some(tile) {
                self.windows[index].next_read = self.next_read(&self.windows[index].site.region, tile + 1);
            }
        }
        self.forget_finished(tile);
        self.schedule.tiles.push((sites, after));
        Some(())
    }

    /// Makes the written window dirty, and every other copy of any of its region invalid.
    fn note_write(&mut self, tile: usize, written: &WindowSite) {
        let is_copy = |window: &&mut Window| window.is_valid && window.site.region.overlaps(&written.region);
        for window in self.windows.iter_mut().filter(is_copy) {
            let is_written =
                window.site.first == written.first && window.site.footprint.half == written.footprint.half;
            window.is_valid = is_written;
            window.is_dirty = is_written;
            window.last_write = Some(tile);
        }
        // A token's tile only captures the token. The load that follows it writes the window.
        if let TileWork::Token { table, position, .. } = self.tiles.all[tile].work {
            let after = After { tile: Some(tile), ..After::default() };
            let load = self.add_move(tile + 1, TransferDirection::Load, written.clone(), tile, after);
            self.schedule.moves[load.number].token = Some((table, position));
            for window in self.windows.iter_mut().filter(|window| window.last_write == Some(tile)) {
                window.after.load = Some(load);
            }
        }
    }

    /// The first tile from `from` on that reads any of `region`. If the search gives up, it assumes a read there.
    fn next_read(&self, region: &Region, from: usize) -> Option<usize> {
        let reads = &self.reads[region.tensor.0];
        let later = &reads[reads.partition_point(|&(tile, _)| tile < from)..];
        let overlaps = |&&(tile, port): &&(usize, usize)| {
            self.needs[tile][port].as_ref().is_some_and(|read| read.overlaps(region))
        };
        let found = later.iter().take(MOST_READS_AHEAD).find(overlaps);
        found.or(later.get(MOST_READS_AHEAD)).map(|&(tile, _)| tile)
    }

    /// Stores each chosen window that must be stored, at the latest before the tile `by_tile`.
    pub fn store_dirty(&mut self, by_tile: usize, is_chosen: impl Fn(&Window) -> bool) {
        for index in 0..self.windows.len() {
            let window = &self.windows[index];
            let is_stored = window.must_be_stored(self.lowering.graph) && is_chosen(window);
            let Some(writer) = window.last_write.filter(|_| is_stored) else { continue };
            let site = window.site.clone();
            let after = After { tile: Some(writer), load: window.after.load, store: None };
            let before_tile = by_tile.min(writer + TILES_TO_TRANSFER);
            let order = self.add_move(before_tile, TransferDirection::Store, site.clone(), writer, after);
            self.stores[site.region.tensor.0].push((site.region, order));
            self.windows[index].is_dirty = false;
            self.windows[index].after.store = Some(order);
        }
    }

    /// Stores all that must be stored before the tile `by_tile`, and forgets every window.
    pub fn empty(&mut self, by_tile: usize) {
        self.store_dirty(by_tile, |_| true);
        self.windows.clear();
        self.earliest_load = by_tile;
        self.forgotten = After::default();
    }

    fn add_move(
        &mut self,
        before_tile: usize,
        direction: TransferDirection,
        site: WindowSite,
        serves: usize,
        after: After,
    ) -> MoveOrder {
        let order = MoveOrder { before_tile, number: self.schedule.moves.len() };
        if direction == TransferDirection::Load {
            self.earliest_load = before_tile;
        }
        self.schedule.moves.push(Move { order, direction, site, serves, after, token: None });
        order
    }

    /// Forgets the windows that no tile will read, once their last use is too long ago to delay any load.
    fn forget_finished(&mut self, tile: usize) {
        let long_ago = tile.checked_sub(self.most_tiles_ahead(tile) + TILES_TO_TRANSFER);
        let is_finished = |window: &Window| {
            (!window.is_valid || window.next_read.is_none()) && window.after.tile < long_ago
        };
        self.store_dirty(tile, is_finished);
        for window in self.windows.extract_if(.., |window| is_finished(window)) {
            self.forgotten = self.forgotten.and(window.after);
        }
    }

    /// Makes a window that holds the region `needed`, and loads it if any of its old contents will be read.
    /// Gives the window's index, or `None` if there is no room.
    fn open(&mut self, tile: usize, needed: &Region, is_write: bool) -> Option<usize> {
        let Lowering { graph, chip, .. } = *self.lowering;
        let tensor = &graph[needed.tensor];
        let region = match tensor.role {
            Role::Input(_) => needed.clone(),
            _ => self.tiles.region_to_bring(needed, self.tiles.all[tile].section, graph, chip.side),
        };
        self.store_dirty(tile, |window| window.site.region.overlaps(&region));
        let stores = self.stores[region.tensor.0].iter().filter(|(stored, _)| stored.overlaps(&region));
        let last_store = stores.map(|&(_, order)| order).max();
        let has_contents = last_store.is_some() || !matches!(tensor.role, Role::Temporary | Role::Scores);
        let needs_load = !is_write || (has_contents && !self.overwrites(tile, &region));
        let wished_load = needs_load.then(|| self.early_enough(tile));
        let site = self.choose_site(tile, wished_load, region)?;

        let lines = site.first..site.footprint.end(site.first);
        let is_evicted = |window: &Window| window.meets(&lines, site.footprint.half);
        self.store_dirty(tile, is_evicted);
        let mut after = self.forgotten;
        for window in self.windows.iter_mut().filter(|window| is_evicted(window)) {
            after = after.and(window.after);
            window.is_valid = false;
            window.is_dirty = false;
        }
        if let Some(wished_load) = wished_load {
            after.store = after.store.max(last_store);
            // A transfer of an example's rows needs the example's length, which the first tiles capture.
            after.tile = after.tile.max(self.recent_capture(tile).filter(|_| tensor.rows.per_token));
            let bounds =
                [after.tile.map(|used| used + TILES_TO_TRANSFER), after.store.map(|store| store.before_tile)];
            let before_tile =
                bounds.into_iter().flatten().fold(wished_load.max(self.earliest_load), usize::max);
            let load =
                self.add_move(before_tile.min(tile), TransferDirection::Load, site.clone(), tile, after);
            after = After { load: Some(load), ..After::default() };
        }
        self.windows.push(Window {
            site,
            is_valid: true,
            is_dirty: false,
            after,
            last_write: None,
            next_read: None,
        });
        Some(self.windows.len() - 1)
    }

    fn most_tiles_ahead(&self, tile: usize) -> usize {
        match self.tiles.all[tile].section {
            Section::Epilogue => MOST_OPTIMIZER_TILES_AHEAD,
            _ => MOST_TILES_AHEAD,
        }
    }

    /// The last capture before a tile, if it is so recent that a load for the tile might overtake it.
    fn recent_capture(&self, tile: usize) -> Option<usize> {
        (tile.saturating_sub(self.most_tiles_ahead(tile) + TILES_TO_TRANSFER)..tile)
            .rfind(|&earlier| matches!(self.tiles.all[earlier].work, TileWork::Capture(..)))
    }

    /// Whether a tile writes every element of a region that can ever be read.
    fn overwrites(&self, tile: usize, region: &Region) -> bool {
        let Some(task) = self.tiles.all[tile].task() else { return false };
        let node = &task.node;
        let tensor = &self.lowering.graph[region.tensor];
        let side = self.lowering.chip.side;
        let columns = region.panels.start * side..tensor.columns.end.min(region.panels.end * side);
        (node.rows.start..node.rows.end) == region.rows
            && (node.columns.start..node.columns.end) == columns
            && node.rows.per_token == tensor.rows.per_token
            && node.columns.per_token == tensor.columns.per_token
    }

    /// The tile before which a load for `tile` should stand: as far ahead as the bus takes to fill one RAM.
    fn early_enough(&self, tile: usize) -> usize {
        let chip = self.lowering.chip;
        let half_lines_a_ram = 2 * chip.rams()[0];
        let cycles_ahead = (half_lines_a_ram * chip.half_line_bytes() / bus_bytes(chip)) as u64;
        let is_far_enough =
            |&before_tile: &usize| self.start_cycles[tile] - self.start_of_move(before_tile) >= cycles_ahead;
        let earliest = tile.saturating_sub(self.most_tiles_ahead(tile)).max(self.earliest_load.min(tile));
        (earliest..=tile).rfind(is_far_enough).unwrap_or(earliest)
    }

    /// Roughly the cycle in which a move that stands before this tile starts. The sequencer reaches it as soon as
    /// the walker has accepted the previous tile.
    pub(super) fn start_of_move(&self, before_tile: usize) -> u64 {
        self.start_cycles[before_tile.saturating_sub(1)]
    }
}
