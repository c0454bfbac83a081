//! Gives each tile its lines in the scratchpad, and adds the loads and stores.
//!
//! A tile is loaded some tasks ahead of its first use, so that the bus works while the units do. To make room, the
//! tiles that are needed last are dropped. One that has changed is stored right after the last task that wrote it.

use std::collections::{HashMap, VecDeque};

use super::{
    order::Timed,
    scratchpad::{Price, Run, Scratchpad},
    segments::Liveness,
    task::TaskList,
};
use crate::{
    compiler::NodeId,
    isa::dense::{DenseCore, Operation},
    machine::dense::{Tile, durations::ROUND_TRIP},
};

/// Tiles that are ready ahead of their first use take at most this part of the scratchpad.
const AHEAD_DIVISOR: usize = 4;
/// Loading further ahead than so many tasks would hide nothing more.
const MOST_TASKS_AHEAD: usize = 48;
/// A tile is small if it has at most this part of the scratchpad's lines.
const SMALL_DIVISOR: usize = 64;
/// However late a dropped tile is needed, this part of its traffic counts against dropping it.
const LEAST_TRAFFIC_DIVISOR: u64 = 16;

/// An instruction whose addresses in memory are not known yet.
pub struct Placed {
    pub action: Action,
    pub source: NodeId,
}

#[expect(clippy::large_enum_variant, reason = "most actions compute, so a box would save little")]
pub enum Action {
    Load {
        tile: usize,
        line: usize,
    },
    Store {
        tile: usize,
        line: usize,
    },
    AwaitStores {
        count: usize,
    },
    Compute {
        operation: Operation,
        reads: [Option<usize>; 3],
        writes: Option<usize>,
        first_result: Option<(usize, usize)>,
    },
}

pub fn place(
    list: &TaskList,
    order: &[Timed],
    tiles: &[Tile],
    liveness: &Liveness,
    core: &DenseCore,
) -> Vec<Placed> {
    let mut placer = Placer::new(list, order, tiles, liveness, core);
    for turn in 0..order.len() {
        placer.now = turn;
        placer.prepare_ahead();
        placer.compute();
    }
    placer.turns.into_iter().flatten().collect()
}

/// A *turn* is a task's place in the order.
struct Placer<'a> {
    list: &'a TaskList,
    order: &'a [Timed],
    tiles: &'a [Tile],
    liveness: &'a Liveness,
    core: &'a DenseCore,
    scratchpad: Scratchpad,
    states: HashMap<usize, TileState>,
    /// The instructions of each turn: loads, then the task, then stores.
    turns: Vec<Vec<Placed>>,
    now: usize,
    /// The first turn whose tiles are not all in the scratchpad yet.
    prepared: usize,
    /// The lines of the tiles that have not been used since they got them.
    lines_ahead: usize,
}

#[derive(Default)]
struct TileState {
    /// The turns that are still to use it.
    uses: VecDeque<usize>,
    line: Option<usize>,
    /// The last turn that used it since it got its lines.
    last_use: Option<usize>,
    /// The last turn that wrote it since it was loaded or stored.
    last_write: Option<usize>,
    is_in_memory: bool,
}

impl<'a> Placer<'a> {
    fn new(
        list: &'a TaskList,
        order: &'a [Timed],
        tiles: &'a [Tile],
        liveness: &'a Liveness,
        core: &'a DenseCore,
    ) -> Self {
        let mut states = HashMap::<usize, TileState>::new();
        for (turn, timed) in order.iter().enumerate() {
            for access in list.tasks[timed.task].accesses() {
                let state = states.entry(access.tile).or_default();
                state.is_in_memory = liveness.before.contains(&tiles[access.tile].tensor);
                if state.uses.back() != Some(&turn) {
                    state.uses.push_back(turn);
                }
            }
        }
        let scratchpad = Scratchpad::new(core.lines);
        let turns = order.iter().map(|_| Vec::new()).collect();
        Self {
            list,
            order,
            tiles,
            liveness,
            core,
            scratchpad,
            states,
            turns,
            now: 0,
            prepared: 0,
            lines_ahead: 0,
        }
    }

    fn state(&mut self, tile: usize) -> &mut TileState {
        self.states.get_mut(&tile).expect("a task uses the tile")
    }

    fn tiles_of(&self, turn: usize) -> Vec<usize> {
        let mut tiles =
            Vec::from_iter(self.list.tasks[self.order[turn].task].accesses().map(|access| access.tile));
        tiles.sort_unstable();
        tiles.dedup();
        tiles
    }

    fn source(&self, turn: usize) -> NodeId {
        self.list.tasks[self.order[turn].task].source
    }

    /// The cycles for which moving a tile occupies the bus.
    fn bus_cycles(&self, tile: usize) -> u64 {
        let tile = &self.tiles[tile];
        (2 * tile.halfwords() * tile.rows.len() / self.core.bus_bytes()) as u64
    }

    /// Brings in the tiles of this turn, and of as many later ones as there is room for.
    fn prepare_ahead(&mut self) {
        if self.prepared == self.now {
            if !self.prepare(self.now, true) {
                // The task's own tiles lie in each other's way. Packed into an empty scratchpad, any four fit.
                self.scratchpad
                    .tiles_in(&(0..self.core.lines))
                    .into_iter()
                    .for_each(|tile| self.drop_tile(tile));
                self.scratchpad = Scratchpad::new(self.core.lines);
                assert!(self.prepare(self.now, true), "the grid leaves room for a task's tiles");
            }
            self.prepared += 1;
        }
        let end = self.order.len().min(self.now + MOST_TASKS_AHEAD);
        while self.prepared < end && self.prepare(self.prepared, false) {
            self.prepared += 1;
        }
    }

    /// Finds lines for the tiles of a turn, and loads them. Gives whether all of them got some.
    fn prepare(&mut self, turn: usize, is_due: bool) -> bool {
        for tile in self.tiles_of(turn) {
            if self.states[&tile].line.is_some() {
                continue;
            }
            let count = self.tiles[tile].lines(self.core);
            let is_small = count <= self.core.lines / SMALL_DIVISOR;
            let is_too_early =
                !is_due && !is_small && self.lines_ahead + count > self.core.lines / AHEAD_DIVISOR;
            let is_loaded = self.states[&tile].is_in_memory;
            let lead = if is_loaded { self.bus_cycles(tile) + ROUND_TRIP } else { 0 };
            let needed_at = self.order[turn].start.saturating_sub(lead);
            let price = |run: &Run| self.price(run, turn, needed_at);
            let Some(lines) =
                (!is_too_early).then(|| self.scratchpad.cheapest(count, is_small, price)).flatten()
            else {
                return false;
            };
            self.scratchpad.tiles_in(&lines).into_iter().for_each(|other| self.drop_tile(other));
            let line = lines.start;
            self.scratchpad.take(lines, tile);
            self.lines_ahead += count;
            self.state(tile).line = Some(line);
            if is_loaded {
                let load = Placed { action: Action::Load { tile, line }, source: self.source(turn) };
                self.turns[self.now].push(load);
            }
        }
        true
    }

    /// What it costs to take a run for a tile of `turn`, which should have its lines from the cycle `needed_at` on.
    fn price(&self, run: &Run, turn: usize, needed_at: u64) -> Option<Price> {
        let Some(tile) = run.tile else {
            return Some(Price { wait: run.idle_from.saturating_sub(needed_at), traffic: 0 });
        };
        let state = &self.states[&tile];
        let next_use = *state.uses.front().filter(|&&next_use| next_use > turn)?;
        let moves = 1 + u64::from(state.last_write.is_some());
        let traffic = moves * (self.bus_cycles(tile) + ROUND_TRIP);
        // Within the time that it takes to fill the scratchpad, a tile counts as needed soon.
        let soon = (self.core.scratchpad_bytes() / self.core.bus_bytes()) as u64;
        let distance = self.order[next_use].start.saturating_sub(self.order[turn].start);
        let traffic = traffic / LEAST_TRAFFIC_DIVISOR + traffic * soon / (soon + distance);
        Some(Price { wait: self.idle_from(tile, true).saturating_sub(needed_at), traffic })
    }

    /// The cycle by which a tile's lines should be unused, if it leaves the scratchpad now.
    fn idle_from(&self, tile: usize, is_needed: bool) -> u64 {
        let state = &self.states[&tile];
        let finish = |turn: usize| self.order[turn].finish;
        let stored = state
            .last_write
            .filter(|_| is_needed)
            .map(|turn| finish(turn) + self.bus_cycles(tile) + ROUND_TRIP);
        stored.max(state.last_use.map(finish)).unwrap_or(0)
    }

    /// Frees a tile's lines. If it has changed and is still needed, it is stored.
    fn drop_tile(&mut self, tile: usize) {
        let is_needed =
            !self.states[&tile].uses.is_empty() || self.liveness.after.contains(&self.tiles[tile].tensor);
        let idle_from = self.idle_from(tile, is_needed);
        let state = self.state(tile);
        let line = state.line.take().expect("the tile is in the scratchpad");
        let was_used = state.last_use.take().is_some();
        if let Some(turn) = state.last_write.take().filter(|_| is_needed) {
            state.is_in_memory = true;
            let store = Placed { action: Action::Store { tile, line }, source: self.source(turn) };
            self.turns[turn].push(store);
        }
        if !was_used {
            self.lines_ahead -= self.tiles[tile].lines(self.core);
        }
        self.scratchpad.free(line, idle_from, self.order[self.now].start);
    }

    /// Adds this turn's task, and frees the tiles that it was the last to use.
    fn compute(&mut self) {
        let now = self.now;
        let task = &self.list.tasks[self.order[now].task];
        let operation = task.placed(|tile| self.states[&tile].line.expect("the turn is prepared"));
        let reads = task.reads.each_ref().map(|access| access.as_ref().map(|access| access.tile));
        let writes = task.writes.as_ref().map(|access| access.tile);
        let first_result = task.writes.as_ref().map(|access| (access.rows.start, access.columns.start));
        let action = Action::Compute { operation, reads, writes, first_result };
        self.turns[now].push(Placed { action, source: task.source });
        if let Some(tile) = writes {
            self.state(tile).last_write = Some(now);
        }
        for tile in self.tiles_of(now) {
            if self.state(tile).last_use.replace(now).is_none() {
                self.lines_ahead -= self.tiles[tile].lines(self.core);
            }
            self.state(tile).uses.pop_front();
            if self.states[&tile].uses.is_empty() {
                self.drop_tile(tile);
            }
        }
    }
}
