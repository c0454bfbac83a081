//! The program: each tile's instruction, with the transfers that stand before it and what each must wait for.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{
    hardware::FETCHED,
    homes,
    scratchpad::{After, Move, Schedule, Site, Turn},
    tiles::{Tile, Tiles, Work},
};
use crate::{
    compiler::{
        Entry, Home, Lowering, MemoryMap, Program, Section, Sizing, capture, check_program, slot_line_of,
    },
    config::Config,
    error::refuse,
    graph::{Role, TensorId},
    isa::{
        AddressMap, Capture, Elements, Field, Half, Instruction, Loop, LoopRange, Opcode, Placement, Port,
        SlotLine, Transfer,
        host::{PAGE_BITS, WordRegister},
    },
};

struct Emitter<'a> {
    lowering: &'a Lowering<'a>,
    map: &'a MemoryMap,
    plane_lines: usize,
    entries: Vec<Entry>,
    /// For loads and for stores: how many there have been, and how many before the scratchpad was last empty.
    counts: [usize; 2],
    earlier: [usize; 2],
    /// The count after each transfer.
    counts_after: BTreeMap<Turn, usize>,
}

pub fn program(
    config: &Config,
    tiles: &Tiles,
    schedule: &Schedule,
    lowering: &Lowering,
    sizing: Sizing,
) -> Result<Program> {
    let (chip, (mut map, plane_lines)) = (lowering.chip, homes::allocate(tiles, lowering));
    if map.queue.placement.pitch >= 1 << chip.pitch_bits() {
        refuse!("the queue is too long for an instruction to address: lower hardware.queue");
    }
    let mut entries = Emitter::entries(tiles, schedule, lowering, &map, plane_lines)?;
    check_program(chip, entries.len(), sizing == Sizing::Made)?;
    let encoding = chip.encoding();
    if entries.iter().any(|entry| {
        entry.instruction.immediate >> encoding.place(Field::Immediate).map_or(0, |(_, bits)| bits) > 0
    }) {
        refuse!("the start of a step has too many tiles to jump over: raise hardware.scratchpad_bytes");
    }

    // The chip fetches beyond the last instruction.
    let data = ((entries.len() + FETCHED) * encoding.stride()).next_multiple_of(1 << PAGE_BITS);
    entries.iter_mut().for_each(|entry| entry.instruction.address += data / chip.half_line_bytes());
    let data_bytes = chip.bytes_of(map.lines);
    map.lines += data / chip.bytes_of(1);
    let most = config.hardware.memory_bytes.unwrap_or(chip.machine().memory().most_bytes());
    if data + data_bytes > most {
        let advice =
            if most < chip.machine().memory().most_bytes() { "raise hardware.memory_bytes, or " } else { "" };
        refuse!(
            "the model needs {} bytes of memory, and may have {most}: {advice}make the model smaller",
            data + data_bytes
        );
    }
    let (stride, bytes) = (plane_lines * chip.half_line_bytes(), chip.half_bits() as usize / 8);
    let addresses = AddressMap {
        program: 0,
        data,
        data_bytes,
        bits: (WordRegister::all(chip.machine().has_scratchpad()).len() * AddressMap::WORD_BYTES).ilog2(),
        elements: Elements::Planes { stride, bytes, narrow: 1, wide: 2 },
    };
    Ok(Program::new(addresses, chip.clone(), entries, map))
}

impl<'a> Emitter<'a> {
    fn entries(
        tiles: &Tiles,
        schedule: &Schedule,
        lowering: &'a Lowering,
        map: &'a MemoryMap,
        plane_lines: usize,
    ) -> Result<Vec<Entry>> {
        let entries = vec![Entry::control(Section::Prologue, Opcode::CheckId, 0)];
        let (counts, earlier, counts_after) = Default::default();
        let mut emitter = Self { lowering, map, plane_lines, entries, counts, earlier, counts_after };
        let mut moves = Vec::from_iter(&schedule.moves);
        // Before a tile, stores come first: between two sections, they end the one and the loads begin the other.
        // But a store may wait for the load of a token's row before the same tile. The transfers there keep
        // the order in which they were scheduled, in which each follows all that it waits for.
        let waits_for_load =
            |one: &&Move| one.is_store && one.after.load.is_some_and(|load| load.tile == one.turn.tile);
        let in_order =
            BTreeSet::from_iter(schedule.moves.iter().filter(waits_for_load).map(|one| one.turn.tile));
        moves.sort_by_key(|one| {
            (one.turn.tile, !one.is_store && !in_order.contains(&one.turn.tile), one.turn.number)
        });
        let mut moves = moves.into_iter().peekable();
        let (mut index, mut start, mut example_start) = (0, 0, 0);
        for section in Section::ALL {
            if section != Section::Backward {
                (start, emitter.earlier) = (index, emitter.counts);
            }
            if section == Section::Forward {
                example_start = emitter.entries.len();
            }
            loop {
                let tile = tiles.all.get(index).filter(|tile| tile.section == section);
                let is_due = |one: &&Move| one.turn.tile == index && (tile.is_some() || one.is_store);
                while let Some(one) = moves.next_if(is_due) {
                    emitter.transfer(one, section, &tiles.all[one.serves], start);
                }
                let Some(tile) = tile else { break };
                let (sites, after) = &schedule.tiles[index];
                let instruction = emitter.waiting(emitter.compute(tile, sites)?, *after, index, start);
                let source =
                    tile.task().filter(|_| instruction.capture == Capture::None).map(|task| task.source);
                emitter.entries.push(Entry { instruction, section, source });
                index += 1;
            }
            emitter.entries.extend(match section {
                Section::Prologue => None,
                Section::Forward => Some(Entry::control(section, Opcode::EndForward, 0)),
                Section::Backward => Some(Entry::control(section, Opcode::EndExample, example_start)),
                Section::Epilogue => Some(Entry::control(section, Opcode::EndStep, 1)),
            });
        }
        Ok(emitter.entries)
    }

    /// With its waits, standing before the tile `index`. All before the tile `start` is always waited for.
    fn waiting(&self, instruction: Instruction, after: After, index: usize, start: usize) -> Instruction {
        let open = |turn: Option<Turn>, kind: usize| {
            let needed = turn.map_or(0, |turn| self.counts_after[&turn]).max(self.earlier[kind]);
            (self.counts[kind] - needed).min(Instruction::MAX_OPEN)
        };
        let follows_capture = self
            .entries
            .iter()
            .rfind(|entry| entry.instruction.transfer == Transfer::None)
            .is_some_and(|entry| entry.instruction.capture != Capture::None);
        let distance = index + 1 - after.tile.map_or(0, |tile| tile + 1).max(start);
        let needs_registers =
            follows_capture && instruction.capture == Capture::None && instruction.transfer == Transfer::None;
        Instruction {
            wait: if needs_registers { 1 } else { distance.min(Instruction::MAX_WAIT as usize) as u32 },
            open_loads: open(after.load, 0),
            open_stores: open(after.store, 1),
            ..instruction
        }
    }

    /// The place in the scratchpad of a window's tensor.
    fn home(&self, Site { region, first, footprint }: &Site) -> Home {
        let chip = self.lowering.chip;
        let skipped = region.rows.start / chip.side * chip.side + (region.panels.start << footprint.pitch);
        let (line, pitch, half) = (*first as i64 - skipped as i64, footprint.pitch, footprint.half);
        Home {
            placement: Placement { line, pitch, half, ..Placement::default() },
            rams: 1 << (first / chip.rams()[0]),
            is_paired: false,
        }
    }

    fn compute(&self, tile: &Tile, sites: &[Option<Site>; 4]) -> Result<Instruction> {
        let (graph, chip) = (self.lowering.graph, self.lowering.chip);
        let home = |port: Port| sites[port as usize].as_ref().map_or(Home::default(), |site| self.home(site));
        let in_slot = |mut home: Home, line: SlotLine| {
            home.placement.line += line as i64;
            home
        };
        let captured = |register, line| {
            let Home { placement, rams, .. } = in_slot(home(Port::Addend), line);
            capture(register, placement, rams, chip)
        };
        Ok(match &tile.work {
            Work::Capture(register, line) => captured(*register, *line),
            Work::Token { position, .. } => {
                let mut instruction = captured(Capture::Key, SlotLine::Tokens);
                instruction.operands.iter_mut().for_each(|operand| operand.column = Some(Loop::Row));
                // Beyond the example's end the slot holds anything.
                Instruction {
                    rows: LoopRange { start: *position, last: *position, ..LoopRange::default() },
                    quiet: true,
                    ..instruction
                }
            }
            Work::Node { task, plan } => {
                self.lowering.lower_as(task, *plan, |port, id: TensorId| match graph[id].role {
                    Role::Input(input) => in_slot(home(port), slot_line_of(input)),
                    _ => home(port),
                })?
            }
        })
    }

    /// One instruction for each plane.
    fn transfer(&mut self, one: &Move, section: Section, serves: &Tile, start: usize) {
        let (graph, region) = (self.lowering.graph, &one.site.region);
        let (rows, per_token) = match one.token {
            Some((_, position)) => (position..position + 1, true),
            None => (region.rows.clone(), graph[region.tensor].rows.per_token),
        };
        // A token's row comes into part of a window.
        let panels = one.token.and(serves.task()).map_or(region.panels.clone(), |task| {
            let (columns, side) = (task.node.columns, self.lowering.chip.side);
            columns.start / side..columns.end.div_ceil(side)
        });
        let (outside, outside_row) = match one.token {
            Some((table, _)) => (self.map.homes[table.0].placement, 0),
            None if matches!(graph[region.tensor].role, Role::Input(_)) => {
                (self.map.slot_line(SlotLine::Tokens), 0)
            }
            None => (self.map.homes[region.tensor.0].placement, rows.start),
        };
        let first_line = |placement: Placement, row: usize| {
            placement.line + (row + (panels.start << placement.pitch)) as i64
        };
        let Home { placement: inside, rams, .. } = self.home(&one.site);
        let halves = if inside.half == Half::Both { vec![Half::High, Half::Low] } else { vec![inside.half] };
        for (plane, half) in halves.into_iter().enumerate() {
            let mut instruction = Instruction {
                transfer: if one.is_store { Transfer::Store } else { Transfer::Load },
                address: first_line(outside, outside_row) as usize + plane * self.plane_lines,
                rows: LoopRange { start: rows.start, last: rows.end - 1, per_token, ..LoopRange::default() },
                lanes: LoopRange { last: panels.len() - 1, ..LoopRange::default() },
                lookup: one.token.is_some(),
                ..Instruction::default()
            };
            instruction.operands[Port::A as usize].placement = Placement { line: 0, ..outside };
            instruction.operands[Port::Out as usize].placement =
                Placement { line: first_line(inside, rows.start), half, ..inside };
            instruction.operands[Port::Addend as usize].rams = rams;
            let instruction = self.waiting(instruction, one.after, one.turn.tile, start);
            self.entries.push(Entry { instruction, section, source: serves.task().map(|task| task.source) });
            self.counts[usize::from(one.is_store)] += 1;
        }
        self.counts_after.insert(one.turn, self.counts[usize::from(one.is_store)]);
    }
}
