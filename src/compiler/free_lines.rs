//! Keeps track of the free lines of a memory, for an allocator.
//!
//! A *line* is the `side` elements that memory gives in one access. A *panel* is the lines that hold `side` columns
//! of a matrix, one line for each row. A memory that *packs* can give the low and the high half of its words to
//! different matrices.

use std::collections::BTreeMap;

use crate::{graph::Span, isa::Half};

/// The shape of the lines that a matrix takes: `rows` lines for each of its `panels`, which start `2^pitch` lines
/// apart. Other matrices can use the gaps between the panels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Footprint {
    pub rows: usize,
    pub panels: usize,
    pub pitch: u32,
    pub alignment: usize,
    pub half: Half,
}

impl Footprint {
    pub fn new(rows: Span, columns: Span, side: usize) -> Self {
        let count = rows.end - rows.start;
        Self {
            rows: count,
            panels: (columns.end - columns.start).div_ceil(side),
            pitch: count.max(side).next_power_of_two().ilog2(),
            // A matrix starts at a square, which is an aligned block of `side` lines, because neither a PSRAM's burst
            // nor a read down a column of the RAM's banks can leave its square. A vector may start anywhere.
            alignment: if rows.end > 1 { side } else { 1 },
            half: Half::Both,
        }
    }

    /// The line after the matrix's last one, if it starts at line `first`.
    pub fn end(self, first: usize) -> usize {
        first + ((self.panels - 1) << self.pitch) + self.rows
    }

    fn starts(self, first: usize) -> impl Iterator<Item = usize> {
        (0..self.panels).map(move |panel| first + (panel << self.pitch))
    }
}

pub struct FreeLines {
    /// The runs of free lines, as a map from start to end. A memory that packs has one map for each half of the
    /// words, and any other has one map. The last run of a map never ends.
    halves: Vec<BTreeMap<usize, usize>>,
    /// For each footprint and each line that a search starts from, a line before which the footprint fits nowhere.
    /// This saves time, since a deep model asks for the same few footprints again and again.
    searched: BTreeMap<(Footprint, usize), usize>,
}

impl FreeLines {
    pub fn from(first: usize, has_halves: bool) -> Self {
        let runs = BTreeMap::from([(first, usize::MAX)]);
        Self { halves: vec![runs; 1 + usize::from(has_halves)], searched: BTreeMap::new() }
    }

    fn lists(&self, half: Half) -> std::ops::Range<usize> {
        match half {
            Half::Both => 0..self.halves.len(),
            Half::Low => 0..1,
            Half::High => 1..2,
        }
    }

    /// The first line from `lowest` on where the footprint fits.
    pub fn find(&mut self, footprint: Footprint, lowest: usize) -> usize {
        let known = self.searched.get(&(footprint, lowest)).copied().unwrap_or(0);
        let mut first = known.max(lowest).next_multiple_of(footprint.alignment);
        let lists = &self.halves[self.lists(footprint.half)];
        // If a panel does not fit, move on by the distance to the next run in which it would.
        while let Some(further) = footprint
            .starts(first)
            .flat_map(|start| lists.iter().map(move |runs| distance_to_room(runs, start, footprint.rows)))
            .find(|&distance| distance > 0)
        {
            first = (first + further).next_multiple_of(footprint.alignment);
        }
        self.searched.insert((footprint, lowest), first);
        first
    }

    /// Marks the lines that [`Self::find`] has found as taken.
    pub fn take(&mut self, footprint: Footprint, first: usize) {
        let lists = self.lists(footprint.half);
        for runs in &mut self.halves[lists] {
            for start in footprint.starts(first) {
                let (&run_start, &run_end) = runs.range(..=start).next_back().expect("the panel fits");
                runs.remove(&run_start);
                let rests = [(run_start, start), (start + footprint.rows, run_end)];
                runs.extend(rests.into_iter().filter(|(start, end)| start < end));
            }
        }
    }

    pub fn give_back(&mut self, footprint: Footprint, first: usize) {
        for (&(other, lowest), line) in &mut self.searched {
            if footprint.end(first) > lowest {
                *line = first.saturating_sub(other.panels << other.pitch).min(*line);
            }
        }
        let lists = self.lists(footprint.half);
        for runs in &mut self.halves[lists] {
            for start in footprint.starts(first) {
                let end = start + footprint.rows;
                let end = runs.remove(&end).unwrap_or(end);
                let before = runs.range(..start).next_back().filter(|&(_, &end)| end == start);
                runs.insert(before.map_or(start, |(&before, _)| before), end);
            }
        }
    }
}

/// The distance from `start` to the next line that begins `rows` free lines.
fn distance_to_room(runs: &BTreeMap<usize, usize>, start: usize, rows: usize) -> usize {
    let around = runs.range(..=start).next_back().map(|(_, &end)| (start, end));
    let later = runs.range(start + 1..).map(|(&start, &end)| (start, end));
    let mut rooms = around.into_iter().chain(later).filter(|&(start, end)| start + rows <= end);
    rooms.next().expect("the last run never ends").0 - start
}
