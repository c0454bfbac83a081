//! The kernels of all nodes but matrix products. Each computes some panels, in the tiles of `tile.rs`.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. The *log
//! format* is the fixed-point format of base-2 logarithms, which runs from -8 to 8.

use std::ops::Range;

use super::{
    accumulator::Accumulator,
    finish::{ResultStats, TileWriter},
    plan::{NodeLoop, SumKernel, SumPlan},
    run::KernelScratch,
    tile::{
        NodeRun, TILE, TileBuffer, TilePosition, TileValues, cells_from, for_each_vector, lanes_of, unrolled,
    },
};
use crate::{
    engine::fast::{
        first_of,
        instructions::InstructionSet,
        pieces,
        processor::{kernel, rare},
        vector::SimdVector,
    },
    graph::Term,
    numerics::SCALE_FRACTION_BITS,
};

/// Computes and stores `panels`, with sums of the type `T`.
#[inline(always)]
pub fn compute<S: InstructionSet, T: Accumulator<S>>(
    run: &NodeRun<S>,
    panels: Range<usize>,
    scratch: &mut KernelScratch,
) -> ResultStats {
    let simd = run.simd;
    match (run.plan.kernel, &run.plan.sum) {
        (SumKernel::Reduction, Some(sum)) => {
            kernel!(simd, move reduce::<S, T>(run, sum, panels, scratch.buffers.cells::<S>()))
        }
        (SumKernel::Lookup | SumKernel::Scatter, Some(sum)) => {
            kernel!(simd, move one_hot::<S, T>(run, sum, panels, scratch))
        }
        (SumKernel::LineByLine, _) => {
            kernel!(simd, move elementwise::<S, T, 1>(run, panels, scratch.buffers.cells::<S>()))
        }
        _ => kernel!(simd, move elementwise::<S, T, TILE>(run, panels, scratch.buffers.cells::<S>())),
    }
}

#[inline(always)]
fn elementwise<S: InstructionSet, T: Accumulator<S>, const N: usize>(
    run: &NodeRun<S>,
    panels: Range<usize>,
    buffers: &[TileBuffer<S>; 4],
) -> ResultStats {
    let mut writer = TileWriter::new(run, buffers);
    for panel in panels {
        for lines in pieces(writer.start_panel(panel), N) {
            let addends = writer.start_tile(&lines);
            let tile = TilePosition { panel, inner: NodeLoop::Line, iterations: lines.clone(), line: 0 };
            let sums = match &run.plan.sum {
                Some(sum) => terms::<S, T, N>(run, sum, &tile, buffers),
                None => {
                    rare();
                    [T::widen(run.simd.vector(0)); N]
                }
            };
            writer.write(&lines, sums, addends);
        }
    }
    writer.finish()
}

#[inline(always)]
fn reduce<S: InstructionSet, T: Accumulator<S>>(
    run: &NodeRun<S>,
    sum: &SumPlan,
    panels: Range<usize>,
    buffers: &[TileBuffer<S>; 4],
) -> ResultStats {
    let simd = run.simd;
    let is_max = sum.term == Term::Max;
    // The lowest number for a maximum, and zero for a sum.
    let neutral = T::widen(simd.vector(u32::from(is_max))).shifted_left(simd.vector(T::BITS - 1));
    let mut writer = TileWriter::new(run, buffers);
    for panel in panels {
        let depths = run.depths_of(panel);
        let ends = run.lane_ends(NodeLoop::Depth, depths.end, panel);
        for lines in pieces(writer.start_panel(panel), 1) {
            let mut total = neutral;
            for iterations in pieces(depths.clone(), TILE) {
                let tile = TilePosition { panel, inner: NodeLoop::Depth, iterations, line: lines.start };
                let mut terms = terms::<S, T, TILE>(run, sum, &tile, buffers);
                if let Some(left) = ends.within(tile.iterations.start, TILE) {
                    unrolled!(TILE, |index| terms[index] =
                        terms[index].or_else(left.exceeds(index as u32), neutral));
                }
                if is_max {
                    unrolled!(TILE, |index| total = total.larger(terms[index]));
                } else {
                    unrolled!(TILE, |index| total = total.plus(terms[index]));
                }
            }
            writer.write(&lines, [total], writer.start_tile(&lines));
        }
    }
    writer.finish()
}

/// The terms of a tile, as `golden/arithmetic.rs` defines them.
#[inline(always)]
fn terms<S: InstructionSet, T: Accumulator<S>, const N: usize>(
    run: &NodeRun<S>,
    sum: &SumPlan,
    tile: &TilePosition,
    buffers: &[TileBuffer<S>; 4],
) -> [T; N] {
    let NodeRun { simd, tables, .. } = *run;
    let a_cells = run.read_each::<N>(&sum.a, tile, &buffers[0]);
    let b_values = run.read::<N>(&sum.b, tile, &buffers[1]);
    let mut terms = [T::widen(simd.vector(0)); N];
    macro_rules! each_term {
        (|$index:ident, $a:ident, $b:ident| $term:expr) => {
            for_each_vector!(simd, b_values, |$index, $b| {
                let $a = SimdVector::new(simd, a_cells[$index].get());
                terms[$index] = $term
            })
        };
    }
    if matches!(sum.term, Term::Product | Term::Max) {
        each_term!(|index, a, b| T::product(a, b));
    } else if sum.term == Term::Exp {
        let half_range = simd.vector(SCALE_FRACTION_BITS) << tables.log_fraction;
        let fraction = tables.exp2_fraction();
        let exp2 = &tables.exp2[..];
        each_term!(|index, a, b| {
            // A sum below the log format's range makes the shift negative, and such a shift gives zero.
            let raised = (a + (b + half_range)).min(half_range + half_range - 1);
            T::widen(simd.look_up(exp2, raised) << (raised >> tables.log_fraction) >> fraction)
        });
    } else if sum.term == Term::Scale {
        let least_shift = simd.vector(SCALE_FRACTION_BITS) - tables.exp2_fraction();
        let exp2 = &tables.exp2[..];
        each_term!(|index, a, b| {
            let left = b.shift_right_signed(tables.log_fraction) + least_shift;
            T::product(a, simd.look_up(exp2, b))
                .shifted_left(left.max(0))
                .shifted_right(left.negated().max(0))
        });
    } else if let Term::OneHot(_) = sum.term {
        let first = simd.vector(tile.iterations.start as u32);
        each_term!(|index, a, b| T::widen(a.equals(first + index as u32) & b));
    } else {
        let table = if sum.term == Term::Gelu { &tables.gelu_gate[..] } else { &tables.gelu_slope[..] };
        let highest = simd.vector(table.len() as u32 / 2) - 1;
        let shift = simd.vector(tables.gelu_index.fraction) - sum.b_format.fraction;
        let left = shift.max(0).min(tables.gelu_index.bits);
        let right = shift.negated().max(0);
        each_term!(|index, a, b| {
            // Saturating first keeps the left shift from overflowing.
            let held = b.shift_right_signed(right).max(!highest).min(highest);
            T::product(a, simd.look_up(table, (held << left).max(!highest).min(highest) - !highest))
        });
    }
    terms
}

/// A one-hot term is zero unless a loop's index equals the token, so this kernel goes straight to that index. The sums
/// must fit 32 bits.
#[inline(always)]
fn one_hot<S: InstructionSet, T: Accumulator<S>>(
    run: &NodeRun<S>,
    sum: &SumPlan,
    panels: Range<usize>,
    scratch: &mut KernelScratch,
) -> ResultStats {
    let NodeRun { simd, ref memory, .. } = *run;
    let all_sums = first_of(&mut scratch.one_hot_sums, run.lines.end + TILE);
    let buffers = scratch.buffers.cells::<S>();
    let mut writer = TileWriter::new(run, buffers);
    for panel in panels {
        if run.plan.kernel == SumKernel::Lookup {
            for lane in lanes_of::<S>(panel).start..lanes_of::<S>(panel).end.min(run.lanes.end) {
                let point = [lane, 0, memory.get(&sum.a.place, lane, 0) as usize, 0];
                let table = sum.b;
                let fixed = [point[table.lane as usize], point[table.line as usize]];
                for line in run.lines.clone() {
                    let units = match (table.lane, table.line) {
                        (NodeLoop::Line, _) => memory.get(&table.place, line, fixed[1]),
                        (_, NodeLoop::Line) => memory.get(&table.place, fixed[0], line),
                        _ => memory.get(&table.place, fixed[0], fixed[1]),
                    };
                    all_sums[line].lanes[lane % S::LANES] = units as u32;
                }
            }
        } else {
            for total in &mut *all_sums {
                total.store(simd.vector(0));
            }
            for iterations in pieces(run.depths.clone(), TILE) {
                let tile = TilePosition { panel, inner: NodeLoop::Depth, iterations, line: 0 };
                let cells = run.read_each::<TILE>(&sum.b, &tile, &buffers[1]);
                for depth in tile.iterations.clone() {
                    let total = &mut all_sums[memory.get(&sum.a.place, depth, 0) as usize];
                    total.store(
                        total.load(simd) + SimdVector::new(simd, cells[depth - tile.iterations.start].get()),
                    );
                }
            }
        }
        for lines in pieces(writer.start_panel(panel), TILE) {
            let addends = writer.start_tile(&lines);
            let stored = cells_from::<_, TILE>(all_sums, lines.start);
            let mut sums = [T::widen(simd.vector(0)); TILE];
            unrolled!(TILE, |index| sums[index] = T::widen(stored[index].load(simd)));
            writer.write(&lines, sums, addends);
        }
    }
    writer.finish()
}
