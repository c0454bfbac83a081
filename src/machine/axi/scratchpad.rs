//! Decides what lies where in the scratchpad, and when it comes and goes: a cache whose every move is known in advance.
//!
//! A *window* is a copy of a region. One that is *dirty* overlaps no other. A load is put some thousand cycles ahead
//! of its reader, and a store right behind its writer, so that both run beside the arithmetic.

use std::ops::Range;

use super::{
    bus_bytes,
    tiles::{Region, Tile, Tiles, Work},
};
use crate::{
    compiler::{Footprint, Lowering, Section, Wish},
    graph::{Addend, Role, TensorId},
    isa::{Half, Port, SLOT_LINES},
};

/// A load goes at most so many tiles ahead, lest the queue of transfers fill and hold the array up.
const MOST_TILES_AHEAD: usize = 16;
/// An optimizer waits for the bus about so many cycles for each of its own.
const BUS_CYCLES_FOR_AN_UPDATE: u64 = 20;
/// The search for a window's next reader gives up after so many of its tensor's.
const MOST_READS_AHEAD: usize = 256;

/// Where a window lies.
#[derive(Clone, Debug)]
pub struct Site {
    pub region: Region,
    pub first: usize,
    pub footprint: Footprint,
}

/// A transfer's place in the order: it stands before this tile, and after those with a lower number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub tile: usize,
    pub number: usize,
}

/// The last of each kind that must have finished.
#[derive(Clone, Copy, Debug, Default)]
pub struct After {
    pub tile: Option<usize>,
    pub load: Option<Turn>,
    pub store: Option<Turn>,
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

pub struct Move {
    pub turn: Turn,
    pub is_store: bool,
    pub site: Site,
    /// The tile that it serves, and what it waits for.
    pub serves: usize,
    pub after: After,
    /// The table and the position, if it brings a token's row.
    pub token: Option<(TensorId, usize)>,
}

#[derive(Default)]
pub struct Schedule {
    pub moves: Vec<Move>,
    /// For each tile: by port, where it finds its operands; and what it waits for.
    pub tiles: Vec<([Option<Site>; 4], After)>,
}

struct Window {
    site: Site,
    /// Its contents may be read. Otherwise it only keeps others out of its lines for too soon.
    is_valid: bool,
    is_dirty: bool,
    /// Its last use, the load that filled it and the last store from it.
    after: After,
    last_write: Option<usize>,
    next_read: Option<usize>,
}

impl Window {
    fn lines(&self) -> Range<usize> {
        self.site.first..self.site.footprint.end(self.site.first)
    }

    fn meets(&self, lines: &Range<usize>, half: Half) -> bool {
        let (own, own_half) = (self.lines(), self.site.footprint.half);
        own.start < lines.end
            && lines.start < own.end
            && (own_half == half || [own_half, half].contains(&Half::Both))
    }
}

struct Cache<'a> {
    tiles: &'a Tiles,
    wishes: &'a [Wish],
    lowering: &'a Lowering<'a>,
    /// By tile and port.
    needs: Vec<[Option<Region>; 4]>,
    /// By tensor: the tiles that read it and their ports, and its stores so far.
    reads: Vec<Vec<(usize, usize)>>,
    stores: Vec<Vec<(Region, Turn)>>,
    /// The cycles before each tile, roughly.
    cycles: Vec<u64>,
    windows: Vec<Window>,
    /// What must have finished before lines that no window has are used.
    settled: After,
    /// No later load may stand before this tile.
    floor: usize,
    schedule: Schedule,
}

/// `None` if some tile's operands do not fit together.
pub fn schedule(tiles: &Tiles, wishes: &[Wish], lowering: &Lowering) -> Option<Schedule> {
    let (graph, all) = (lowering.graph, &tiles.all);
    let needs = Vec::from_iter(all.iter().map(|tile| needs(tile, lowering)));
    let mut reads = vec![Vec::new(); graph.tensors.len()];
    let mut cycles = vec![0];
    for (index, (tile, needs)) in all.iter().zip(&needs).enumerate() {
        for (port, region) in needs[..Port::Out as usize].iter().enumerate() {
            region.iter().for_each(|region| reads[region.tensor.0].push((index, port)));
        }
        let own = match &tile.work {
            Work::Node { plan: (_, loops), .. } => loops.issue_cycles(lowering.chip, graph.positions.end),
            _ => 1,
        };
        cycles.push(
            cycles[index]
                + own * if tile.section == Section::Epilogue { BUS_CYCLES_FOR_AN_UPDATE } else { 1 },
        );
    }
    let (stores, windows) = (vec![Vec::new(); graph.tensors.len()], Vec::new());
    let (settled, schedule) = Default::default();
    let mut cache =
        Cache { tiles, wishes, lowering, needs, reads, stores, cycles, windows, settled, floor: 0, schedule };
    for (index, tile) in all.iter().enumerate() {
        cache.serve(index)?;
        match (tile.section, all.get(index + 1).map(|next| next.section)) {
            (section, Some(next)) if section == next => {}
            // The host may stop here, and read the outputs.
            (Section::Forward, _) => {
                cache.flush(index + 1, |window| graph.is_output(window.site.region.tensor))
            }
            // What follows may be reached from elsewhere too, and so starts with nothing.
            _ => {
                cache.flush(index + 1, |_| true);
                (cache.windows, cache.floor, cache.settled) = (Vec::new(), index + 1, After::default());
            }
        }
    }
    Some(cache.schedule)
}

/// The tensor that stands for the whole slot.
pub fn slot_tensor(lowering: &Lowering) -> TensorId {
    lowering
        .graph
        .ids()
        .find(|&id| matches!(lowering.graph[id].role, Role::Input(_)))
        .expect("a model reads tokens")
}

fn needs(tile: &Tile, lowering: &Lowering) -> [Option<Region>; 4] {
    let (graph, side) = (lowering.graph, lowering.chip.side);
    let slot = || Region {
        tensor: slot_tensor(lowering),
        rows: 0..SLOT_LINES,
        panels: 0..graph.positions.end.div_ceil(side),
    };
    let region = |operand: crate::graph::Operand, node| match graph[operand.tensor].role {
        Role::Input(_) => slot(),
        _ => Region::touched(operand, node, graph, side),
    };
    match &tile.work {
        Work::Capture(..) => [None, None, Some(slot()), None],
        Work::Token { task, .. } => {
            [None, None, Some(slot()), Some(region(task.node.out.each(), &task.node))]
        }
        Work::Node { task, plan: (way, loops) } => {
            let (node, factors) = (&task.node, way.factors(&task.node));
            let out = (!loops.pauses).then(|| node.out.each());
            [factors.map(|[a, _]| a), factors.map(|[_, b]| b), node.addend.map(Addend::operand), out]
                .map(|operand| operand.map(|operand| region(operand, node)))
        }
    }
}

impl Cache<'_> {
    fn serve(&mut self, tile: usize) -> Option<()> {
        let (mut sites, mut after) = (<[Option<Site>; 4]>::default(), After::default());
        let needs = self.needs[tile].clone();
        for (port, region) in
            needs.iter().enumerate().filter_map(|(port, region)| Some((port, region.as_ref()?)))
        {
            let is_write = port == Port::Out as usize;
            let found =
                self.windows.iter().position(|window| window.is_valid && window.site.region.contains(region));
            let index = found.or_else(|| self.open(tile, region, is_write))?;
            let window = &mut self.windows[index];
            // A write must not pass a store that still reads its lines.
            let store = window.after.store.filter(|_| is_write);
            after = after.and(After { tile: window.last_write.filter(|_| !is_write), store, ..window.after });
            (window.after.tile, sites[port]) = (Some(tile), Some(window.site.clone()));
        }
        if let Some(written) = &sites[Port::Out as usize] {
            for window in self
                .windows
                .iter_mut()
                .filter(|window| window.is_valid && window.site.region.overlaps(&written.region))
            {
                let is_written = (window.site.first, window.site.footprint.half)
                    == (written.first, written.footprint.half);
                (window.is_valid, window.is_dirty, window.last_write) = (is_written, is_written, Some(tile));
            }
            if let Work::Token { table, position, .. } = self.tiles.all[tile].work {
                let after = After { tile: Some(tile), ..After::default() };
                let load = self.add(tile + 1, false, written.clone(), tile, after);
                self.schedule.moves.last_mut()?.token = Some((table, position));
                self.windows
                    .iter_mut()
                    .filter(|window| window.last_write == Some(tile))
                    .for_each(|window| window.after.load = Some(load));
            }
        }
        for index in 0..self.windows.len() {
            if self.windows[index].after.tile == Some(tile) {
                self.windows[index].next_read = self.next_read(&self.windows[index].site.region, tile + 1);
            }
        }
        self.forget(tile);
        self.schedule.tiles.push((sites, after));
        Some(())
    }

    fn next_read(&self, region: &Region, from: usize) -> Option<usize> {
        let reads = &self.reads[region.tensor.0];
        let later = &reads[reads.partition_point(|&(tile, _)| tile < from)..];
        let overlaps = |&&(tile, port): &&(usize, usize)| {
            self.needs[tile][port].as_ref().is_some_and(|read| read.overlaps(region))
        };
        later
            .iter()
            .take(MOST_READS_AHEAD)
            .find(overlaps)
            .or(later.get(MOST_READS_AHEAD))
            .map(|&(tile, _)| tile)
    }

    fn is_permanent(&self, id: TensorId) -> bool {
        let graph = self.lowering.graph;
        !matches!(graph[id].role, Role::Temporary | Role::Scores) || graph.is_output(id) || id == graph.loss
    }

    fn must_be_stored(&self, window: &Window) -> bool {
        window.is_dirty && (window.next_read.is_some() || self.is_permanent(window.site.region.tensor))
    }

    /// Stores the dirty windows that `is_chosen`, before the tile `by` at the latest.
    fn flush(&mut self, by: usize, is_chosen: impl Fn(&Window) -> bool) {
        for index in 0..self.windows.len() {
            let window = &self.windows[index];
            if let Some(written) =
                window.last_write.filter(|_| self.must_be_stored(window) && is_chosen(window))
            {
                let (site, after) = (
                    window.site.clone(),
                    After { tile: Some(written), load: window.after.load, store: None },
                );
                // While the tile after the writer runs, so that the sequencer need not wait for the writer.
                let turn = self.add(by.min(written + 2), true, site.clone(), written, after);
                self.stores[site.region.tensor.0].push((site.region, turn));
                (self.windows[index].is_dirty, self.windows[index].after.store) = (false, Some(turn));
            }
        }
    }

    fn add(&mut self, tile: usize, is_store: bool, site: Site, serves: usize, after: After) -> Turn {
        let turn = Turn { tile, number: self.schedule.moves.len() };
        self.floor = if is_store { self.floor } else { tile };
        self.schedule.moves.push(Move { turn, is_store, site, serves, after, token: None });
        turn
    }

    /// Lets go of the windows that nothing needs and that were last used long ago.
    fn forget(&mut self, tile: usize) {
        let ahead = self.most_ahead(tile);
        let is_done = |window: &Window| {
            (!window.is_valid || window.next_read.is_none())
                && window.after.tile < tile.checked_sub(ahead + 2)
        };
        self.flush(tile, is_done);
        for window in self.windows.extract_if(.., |window| is_done(window)) {
            self.settled = self.settled.and(window.after);
        }
    }

    /// Makes a window for a region, and fills it if it has anything that will be read.
    fn open(&mut self, tile: usize, needed: &Region, is_write: bool) -> Option<usize> {
        let (graph, chip, Tile { section, .. }) =
            (self.lowering.graph, self.lowering.chip, &self.tiles.all[tile]);
        let tensor = &graph[needed.tensor];
        let is_slot = matches!(tensor.role, Role::Input(_));
        let region =
            if is_slot { needed.clone() } else { self.tiles.window(needed, *section, graph, chip.side) };
        self.flush(tile, |window| window.site.region.overlaps(&region));
        let stores = self.stores[region.tensor.0].iter().filter(|(stored, _)| stored.overlaps(&region));
        let last_store = stores.map(|&(_, turn)| turn).max();
        let has_contents = last_store.is_some() || !matches!(tensor.role, Role::Temporary | Role::Scores);
        let loads = !is_write || has_contents && !self.overwrites(tile, &region);

        let is_narrow = !is_slot && tensor.format.bits <= chip.half_bits();
        let halves = if is_narrow { &[Half::Low, Half::High][..] } else { &[Half::Both] };
        let footprint = region.footprint(graph, chip.side);
        let early = loads.then(|| self.early_enough(tile));
        let rams = Vec::from_iter(chip.ram_lines());
        let wished = self.wishes[region.tensor.0].ram;
        let (first, footprint) = (0..rams.len()).find_map(|other| {
            let places = halves.iter().filter_map(|&half| {
                let footprint = Footprint { half, ..footprint };
                Some((
                    self.cheapest(tile, early, footprint, &rams[(wished + other) % rams.len()])?,
                    footprint,
                ))
            });
            places.min_by_key(|&(place, _)| place).map(|((_, first), footprint)| (first, footprint))
        })?;

        let is_in_the_way = |window: &Window| window.meets(&(first..footprint.end(first)), footprint.half);
        self.flush(tile, is_in_the_way);
        let mut after = self.settled;
        for window in self.windows.iter_mut().filter(|window| is_in_the_way(window)) {
            (after, window.is_valid, window.is_dirty) = (after.and(window.after), false, false);
        }
        let site = Site { region, first, footprint };
        if let Some(early) = early {
            after.store = after.store.max(last_store);
            // A transfer of an example's rows needs its length, which the first tiles capture.
            let captured = self.length_known(tile).filter(|_| tensor.rows.per_token);
            after.tile = after.tile.max(captured);
            let soonest =
                [after.tile.map(|used| used + 2), after.store.map(|store| store.tile)].into_iter().flatten();
            let turn = soonest.fold(early.max(self.floor), usize::max).min(tile);
            after =
                After { load: Some(self.add(turn, false, site.clone(), tile, after)), ..After::default() };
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

    fn most_ahead(&self, tile: usize) -> usize {
        MOST_TILES_AHEAD / if self.tiles.all[tile].section == Section::Epilogue { 2 } else { 1 }
    }

    /// The capture after which an example's length is known, if that is recent.
    fn length_known(&self, tile: usize) -> Option<usize> {
        (tile.saturating_sub(self.most_ahead(tile) + 2)..tile)
            .rfind(|&earlier| matches!(self.tiles.all[earlier].work, Work::Capture(..)))
    }

    /// Whether a tile writes all of a region that can ever be read.
    fn overwrites(&self, tile: usize, region: &Region) -> bool {
        let Some(task) = self.tiles.all[tile].task() else { return false };
        let (node, tensor, side) = (&task.node, &self.lowering.graph[region.tensor], self.lowering.chip.side);
        let columns = region.panels.start * side..tensor.columns.end.min(region.panels.end * side);
        (node.rows.start..node.rows.end) == region.rows
            && (node.columns.start..node.columns.end) == columns
            && (node.rows.per_token, node.columns.per_token)
                == (tensor.rows.per_token, tensor.columns.per_token)
    }

    /// The tile before which a load for this one should stand: about a RAM's worth of transfers ahead.
    fn early_enough(&self, tile: usize) -> usize {
        let chip = self.lowering.chip;
        let ahead = (2 * chip.rams()[0] * chip.half_line_bytes() / bus_bytes(chip)) as u64;
        // It starts as the tile before that one does.
        let is_ahead = |&turn: &usize| self.cycles[tile] - self.cycles[turn.saturating_sub(1)] >= ahead;
        let earliest = tile.saturating_sub(self.most_ahead(tile)).max(self.floor.min(tile));
        (earliest..=tile).rfind(is_ahead).unwrap_or(earliest)
    }

    /// What it costs, in about cycles, to take the best lines of a RAM; and the first of them.
    fn cheapest(
        &self,
        tile: usize,
        early: Option<usize>,
        footprint: Footprint,
        ram: &Range<usize>,
    ) -> Option<(u64, usize)> {
        let (chip, size) = (self.lowering.chip, footprint.end(0));
        let others = Vec::from_iter(self.windows.iter().filter(|window| window.meets(ram, footprint.half)));
        let costs = Vec::from_iter(others.iter().map(|window| {
            let Site { region, footprint, .. } = &window.site;
            let halves = if footprint.half == Half::Both { 2 } else { 1 };
            let beats = (region.rows.len() * region.panels.len() * halves * chip.half_line_bytes()
                / bus_bytes(chip)) as u64;
            let returns = window.next_read.filter(|_| window.is_valid).map_or(0, |read| {
                let trips = 1 + u64::from(window.is_dirty && !self.is_permanent(region.tensor));
                (beats + 20) * trips * 16 / (16 + read.saturating_sub(tile) as u64)
            });
            // A load into lines that are still in use cannot go ahead, and a write must wait for their store.
            let free = window.after.tile.map_or(0, |used| used + 2).min(tile + 1);
            let is_stored_late =
                free + 1 >= tile && (self.must_be_stored(window) || window.after.store.is_some());
            let is_stored = self.must_be_stored(window) || window.after.store.is_some();
            let stored = window
                .last_write
                .filter(|_| is_stored)
                .map_or(0, |written| self.cycles[tile.min(written + 1)] + beats);
            let needed = self.cycles[early.unwrap_or(tile + 1).saturating_sub(1)];
            let delay =
                early.map_or(0, |_| self.cycles[free.saturating_sub(1)]).max(stored).saturating_sub(needed);
            (window.after.tile != Some(tile))
                .then_some((returns + if is_stored_late { 2 * beats } else { 0 }, delay))
        }));
        let align = |line: usize| line.next_multiple_of(footprint.alignment);
        let edges = others.iter().flat_map(|window| {
            [
                align(window.lines().end),
                window.site.first.saturating_sub(size) / footprint.alignment * footprint.alignment,
            ]
        });
        let last = (ram.end.checked_sub(size)?) / footprint.alignment * footprint.alignment;
        let firsts =
            [ram.start, last].into_iter().chain(edges).filter(|first| (ram.start..=last).contains(first));
        let cost = |first: usize| {
            let mut taken = others
                .iter()
                .zip(&costs)
                .filter(|(window, _)| window.meets(&(first..first + size), footprint.half));
            let (sum, delay) = taken.try_fold((0, 0), |(sum, longest), (_, cost)| {
                cost.map(|(cost, delay)| (sum + cost, delay.max(longest)))
            })?;
            // Vectors gather at the top, where they leave the rest in one piece.
            Some((sum + delay, if footprint.alignment == 1 { ram.end - first } else { first }, first))
        };
        firsts.filter_map(cost).min().map(|(cost, _, first)| (cost, first))
    }
}
