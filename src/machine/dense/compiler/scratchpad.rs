//! The scratchpad's lines as the compiler gives them out, in runs that each hold one tile or are free.

use std::ops::Range;

pub struct Scratchpad {
    /// In the order of their lines, with no gaps.
    runs: Vec<Run>,
}

#[derive(Clone)]
pub struct Run {
    pub lines: Range<usize>,
    pub tile: Option<usize>,
    /// For a free run, the cycle by which its last tile should have been read and stored.
    pub idle_from: u64,
}

/// What it costs to take a run for another tile, in cycles.
#[derive(Clone, Copy, Default)]
pub struct Price {
    /// The wait until its lines can be written. Waits for several runs overlap.
    pub wait: u64,
    /// The bus's work to store its tile and to load it again, less for a tile that is not needed soon.
    pub traffic: u64,
}

impl Scratchpad {
    pub fn new(lines: usize) -> Self {
        Self { runs: vec![Run { lines: 0..lines, tile: None, idle_from: 0 }] }
    }

    pub fn tiles_in(&self, lines: &Range<usize>) -> Vec<usize> {
        let overlapping =
            self.runs.iter().filter(|run| run.lines.start < lines.end && lines.start < run.lines.end);
        overlapping.filter_map(|run| run.tile).collect()
    }

    /// The cheapest place for `count` lines. `price` gives `None` for a run that cannot be taken.
    ///
    /// Of equally cheap places, a small tile gets the highest and any other the lowest, so that small tiles do not
    /// break up the space of the large ones.
    pub fn cheapest(
        &self,
        count: usize,
        is_small: bool,
        price: impl Fn(&Run) -> Option<Price>,
    ) -> Option<Range<usize>> {
        let mut runs = Vec::from_iter(self.runs.iter().map(|run| (&run.lines, price(run))));
        if is_small {
            runs.reverse();
        }
        let mut best: Option<(u64, &Range<usize>)> = None;
        for first in 0..runs.len() {
            let mut total = Price::default();
            let mut taken = 0;
            for &(lines, price) in &runs[first..] {
                let Some(price) = price else { break };
                total = Price { wait: total.wait.max(price.wait), traffic: total.traffic + price.traffic };
                let cost = total.wait + total.traffic;
                if best.is_some_and(|(least, _)| least <= cost) {
                    break;
                }
                taken += lines.len();
                if taken >= count {
                    best = Some((cost, runs[first].0));
                    break;
                }
            }
        }
        best.map(
            |(_, first)| {
                if is_small { first.end - count..first.end } else { first.start..first.start + count }
            },
        )
    }

    /// Gives free `lines` to a tile.
    pub fn take(&mut self, lines: Range<usize>, tile: usize) {
        let first = self.runs.partition_point(|run| run.lines.end <= lines.start);
        let end = self.runs.partition_point(|run| run.lines.start < lines.end);
        let below = Run { lines: self.runs[first].lines.start..lines.start, ..self.runs[first] };
        let above = Run { lines: lines.end..self.runs[end - 1].lines.end, ..self.runs[end - 1] };
        let taken = Run { lines, tile: Some(tile), idle_from: 0 };
        self.runs.splice(first..end, [below, taken, above].into_iter().filter(|run| !run.lines.is_empty()));
    }

    /// Frees the tile that starts at `line`. Free neighbours that have been idle since the cycle `now` become one run.
    pub fn free(&mut self, line: usize, idle_from: u64, now: u64) {
        let index = self.runs.partition_point(|run| run.lines.start < line);
        self.runs[index].tile = None;
        self.runs[index].idle_from = idle_from;
        let is_idle = |run: &Run| run.tile.is_none() && run.idle_from <= now;
        self.runs.dedup_by(|upper, lower| {
            let joins = is_idle(upper) && is_idle(lower);
            if joins {
                lower.lines.end = upper.lines.end;
            }
            joins
        });
    }
}
