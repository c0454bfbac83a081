//! The cycle model. It follows each instruction through the dispatcher, its queue, its waits and its unit.
//!
//! Between two events, such as an instruction's start, each unit works at a steady pace: its full one, or as much of
//! that as the units before it leave of the scratchpad's ports.

use std::collections::VecDeque;

use super::{DenseEntry, durations::Timing};
use crate::isa::dense::{DenseCore, INSTRUCTION_BYTES, Operation, Unit};

const UNITS: usize = Unit::ALL.len();
/// The units from the highest priority at the scratchpad's ports down.
const BY_PRIORITY: [Unit; UNITS] = [Unit::Matrix, Unit::Store, Unit::Vector, Unit::Load];
/// Less work than this is none. It absorbs the rounding of the times.
const NEGLIGIBLE: f64 = 1e-3;

/// What one core meets as it runs some instructions.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    /// The example's tokens.
    pub length: usize,
    /// The core has the bus for one cycle in so many.
    pub bus_sharers: usize,
    /// When the previous core finishes each of its stores. It is empty if there is none to wait for.
    pub previous_stores: &'a [f64],
}

#[derive(Clone, Debug, Default)]
pub struct DenseCycles {
    pub total: u64,
    /// The cycles in which each unit works.
    pub busy: [u64; UNITS],
    pub bus_bytes: u64,
    /// When each store finishes.
    pub stores: Vec<f64>,
}

/// The cycles in which one core runs `entries`, and takes no jump.
pub fn cycles(core: &DenseCore, entries: &[DenseEntry], conditions: Conditions) -> DenseCycles {
    let mut model = Model {
        core,
        conditions,
        entries,
        units: Default::default(),
        now: 0.0,
        dispatches_at: 0.0,
        awaited_stores: 0,
    };
    while !model.entries.is_empty() || !model.is_idle() {
        model.dispatch();
        model.start();
        model.advance();
    }
    let moved = entries.iter().map(|entry| match &entry.command.operation {
        Operation::Load(transfer) | Operation::Store(transfer) => transfer.bus_bytes(conditions.length),
        _ => 0,
    });
    DenseCycles {
        total: model.now.max(model.dispatches_at) as u64,
        busy: model.units.each_ref().map(|unit| unit.busy),
        bus_bytes: (entries.len() * INSTRUCTION_BYTES + moved.sum::<usize>()) as u64,
        stores: std::mem::take(&mut model.units[Unit::Store as usize].finishes),
    }
}

struct Model<'a> {
    core: &'a DenseCore,
    conditions: Conditions<'a>,
    /// The instructions that are still to be dispatched.
    entries: &'a [DenseEntry],
    units: [UnitState; UNITS],
    now: f64,
    /// When the dispatcher has the next instruction.
    dispatches_at: f64,
    awaited_stores: usize,
}

#[derive(Default)]
struct UnitState {
    /// Each instruction that has not started, with how many of each unit's must have finished before it can.
    queue: VecDeque<(Timing, [usize; UNITS])>,
    /// The instruction that it works on, with the cycles of work that are left of it.
    working: Option<(Timing, f64)>,
    /// When each instruction that is in its pipeline will finish.
    finishing: VecDeque<f64>,
    dispatched: usize,
    /// When each instruction that has finished did so.
    finishes: Vec<f64>,
    busy: u64,
}

impl Model<'_> {
    fn is_idle(&self) -> bool {
        self.units.iter().all(|unit| unit.finishes.len() == unit.dispatched)
    }

    /// Whether the next instruction has room in its queue. Most control instructions need every unit to be idle.
    fn can_dispatch(&self) -> bool {
        self.entries.first().is_some_and(|entry| match entry.command.operation.unit() {
            Some(unit) => self.units[unit as usize].queue.len() < DenseCore::QUEUE_LENGTH,
            None => self.is_idle() || entry.command.operation.awaited_stores().is_some(),
        })
    }

    fn dispatch(&mut self) {
        if self.now < self.dispatches_at || !self.can_dispatch() {
            return;
        }
        let command = self.entries[0].command;
        self.entries = &self.entries[1..];
        let Conditions { length, bus_sharers, previous_stores } = self.conditions;
        let fetch_cycles = (bus_sharers * INSTRUCTION_BYTES / self.core.bus_bytes()) as f64;
        let dispatch_cycles = f64::from(u8::BITS * INSTRUCTION_BYTES as u32 / self.core.dispatch_bits());
        if let Some(count) = command.operation.awaited_stores() {
            self.awaited_stores += count;
            let stored_at = previous_stores.get(self.awaited_stores - 1).copied().unwrap_or(0.0);
            self.dispatches_at = self.now.max(stored_at) + dispatch_cycles;
            return;
        }
        let mut timing = Timing::of(self.core, &command.operation, length);
        if let Operation::Load(transfer) | Operation::Store(transfer) = &command.operation {
            let bus_cycles = bus_sharers * transfer.bus_bytes(length) / self.core.bus_bytes();
            timing.busy = timing.busy.max(bus_cycles as u64);
        }
        let Some(unit) = command.operation.unit() else {
            self.dispatches_at = self.now + timing.busy as f64;
            return;
        };
        let needed = std::array::from_fn(|other| {
            self.units[other].dispatched.saturating_sub(command.waits.0[other].into())
        });
        self.units[unit as usize].queue.push_back((timing, needed));
        self.units[unit as usize].dispatched += 1;
        self.dispatches_at = self.now + dispatch_cycles.max(fetch_cycles);
        // Instructions come by the same channel as loads.
        if let Some((_, left)) = &mut self.units[Unit::Load as usize].working {
            *left += fetch_cycles;
        }
    }

    fn start(&mut self) {
        let finished = self.units.each_ref().map(|unit| unit.finishes.len());
        for unit in self.units.iter_mut().filter(|unit| unit.working.is_none()) {
            let Some(&(timing, needed)) = unit.queue.front() else { continue };
            if finished.iter().zip(needed).all(|(&finished, needed)| finished >= needed) {
                unit.queue.pop_front();
                unit.working = Some((timing, timing.busy as f64));
                unit.busy += timing.busy;
            }
        }
    }

    /// Each unit's share of its full pace.
    fn paces(&self) -> [f64; UNITS] {
        let mut free_ports = [1.0; 2];
        let mut paces = [0.0; UNITS];
        for unit in BY_PRIORITY {
            let Some((timing, _)) = self.units[unit as usize].working else { continue };
            let demands = [timing.reads, timing.writes].map(|uses| uses as f64 / timing.busy as f64);
            let used = free_ports.iter().zip(demands).filter(|&(_, demand)| demand > 0.0);
            let pace = used.fold(1.0, |pace: f64, (free, demand)| pace.min(free / demand)).max(0.0);
            free_ports = std::array::from_fn(|port| free_ports[port] - pace * demands[port]);
            paces[unit as usize] = pace;
        }
        paces
    }

    /// Moves on to the next event.
    fn advance(&mut self) {
        let paces = self.paces();
        let work_ends =
            self.units.iter().zip(paces).filter_map(|(unit, pace)| Some(self.now + unit.working?.1 / pace));
        let finishes = self.units.iter().filter_map(|unit| unit.finishing.front().copied());
        let dispatch = self.can_dispatch().then_some(self.dispatches_at.max(self.now));
        let Some(next) = work_ends.chain(finishes).chain(dispatch).reduce(f64::min) else { return };
        for (unit, pace) in self.units.iter_mut().zip(paces) {
            if let Some((timing, left)) = &mut unit.working {
                *left -= pace * (next - self.now);
                if *left < NEGLIGIBLE {
                    unit.finishing.push_back(next + timing.latency as f64);
                    unit.working = None;
                }
            }
            while unit.finishing.front().is_some_and(|&finish| finish <= next) {
                unit.finishing.pop_front();
                unit.finishes.push(next);
            }
        }
        self.now = next;
    }
}
