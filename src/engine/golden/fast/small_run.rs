//! Runs a small node whose sums fit 32 bits, at the addresses that `small_plan` worked out. A node is small if
//! none of its dimensions is above `MAX_SMALL_SIDE`.
//!
//! A node computes a matrix from the operands `a` and `b`. A tensor is stored in vectors of eight integers: one
//! coordinate runs across the *lanes* of the vectors, and the other counts *lines*. A *panel* is all the lines of
//! eight lanes. The *scratch* is a thread's working buffers.

use super::{
    finish::{ResultStats, SummedTile, finish},
    lanes::{LANES, Lanes, Vector},
    memory::Scratch,
    microkernel::dots,
    pack::{pair_lines, transpose_runs},
    plan::{Kernel, OperandPlan, SumPlan},
    sizes::MAX_SMALL_SIDE,
    small_plan::{Operands, Packing, PanelPlan, Reading, SmallPlan},
    sums::{self, with_formula},
    tile::{NodeRun, OperandValues, spread},
};

/// Eight lanes or lines of an operand, packed so that each 32-bit element holds the 16-bit values of two terms of a sum.
type PackedGroup = [Vector; MAX_SMALL_SIDE / 2];

/// Packs the `b` of a matrix product into the scratch. Both operands must fit 16 bits.
#[inline(always)]
pub fn pack_b<V: Lanes>(vectors: &[Vector], small_plan: &SmallPlan, scratch: &Scratch) {
    for (&packing, packed) in small_plan.b.iter().zip(scratch.band.as_chunks().0) {
        pack::<V>(vectors, packing, packed);
    }
}

/// Computes and stores one panel. For a matrix product, [`pack_b`] must have run.
#[inline(always)]
pub fn panel<V: Lanes>(
    work: &NodeRun,
    terms: &SumPlan,
    panel_plan: &PanelPlan,
    scratch: &Scratch,
) -> ResultStats {
    let vectors = work.vectors;
    let sums = &scratch.sums[..];
    let [a_buffer, b_buffer] = &scratch.operands;
    let results = &vectors[panel_plan.results.start as usize..panel_plan.results.end as usize];
    let first_lane = panel_plan.first_lane as usize;
    let iterations = panel_plan.iterations as usize;
    match panel_plan.operands {
        Operands::Read([a, b]) => {
            let a = read::<V>(vectors, &terms.a, a, iterations, a_buffer).to_slice(iterations, a_buffer);
            let b = read::<V>(vectors, &terms.b, b, iterations, b_buffer);
            with_formula!(terms, work.tables, |term| match terms.kernel {
                Kernel::Elementwise => sums::each::<V, V>(a, b, sums, term),
                _ => sums::total::<V, V>(work.plan, terms, first_lane, a, b, term).store(sums),
            });
        }
        Operands::Packed { a, pairs, skipped } => {
            // The scratch holds the groups of `b` from its start, and its last group is free for `a`.
            let all_groups: &[PackedGroup] = scratch.band.as_chunks().0;
            let (buffer, groups) = all_groups.split_last().expect("the scratch holds a small product");
            pack::<V>(vectors, a, buffer);
            let pairs = skipped as usize..(skipped + pairs) as usize;
            let mut left = results.len();
            let a = &buffer[..pairs.len()];
            for (b, sums) in groups.iter().zip(sums.as_chunks::<LANES>().0) {
                match left {
                    0 => break,
                    1..=4 => write::<V, 4>(dots(a, &b[pairs.clone()]), sums),
                    _ => write::<V, LANES>(dots(a, &b[pairs.clone()]), sums),
                }
                left = left.saturating_sub(LANES);
            }
        }
    }
    let addends = match (&work.plan.addend, panel_plan.addend) {
        (Some(source), Some(addend)) => {
            read::<V>(vectors, source, addend, results.len(), b_buffer).to_slice(results.len(), b_buffer)
        }
        _ => results,
    };
    let first_line = panel_plan.first_line as usize;
    let offsets = &scratch.offsets[..];
    finish::<V, V>(SummedTile { work, first_lane, first_line, results, sums, addends, offsets })
}

#[inline(always)]
fn pack<V: Lanes>(vectors: &[Vector], Packing { start, count, step }: Packing, packed: &PackedGroup) {
    let start = start as usize;
    let count = count as usize;
    let step = step as usize;
    match step {
        0 => pair_lines::<V>(
            &vectors[start..start + count],
            packed,
            #[inline(always)]
            |whole| whole,
        ),
        _ => transpose_runs::<V>(
            vectors,
            start,
            step,
            &packed[..LANES / 2 * count],
            #[inline(always)]
            |whole| whole,
        ),
    }
}

#[inline(always)]
fn write<V: Lanes, const LINES: usize>(dots: [V; LINES], sums: &[Vector; LANES]) {
    for line in 0..LINES {
        dots[line].write(&sums[line]);
    }
}

#[inline(always)]
fn read<'a, V: Lanes>(
    vectors: &'a [Vector],
    source: &OperandPlan,
    reading: Reading,
    iterations: usize,
    buffer: &'a [Vector],
) -> OperandValues<'a, V> {
    match reading {
        Reading::Each { start } => OperandValues::Each(&vectors[start as usize..start as usize + iterations]),
        Reading::Same { vector } => OperandValues::Same(V::read(&vectors[vector as usize])),
        Reading::Scalar { vector } => OperandValues::Same(V::splat(vectors[vector as usize].0[0].get())),
        Reading::Spread { first_iteration } => spread::<V>(
            vectors,
            &source.place,
            0,
            first_iteration as usize..first_iteration as usize + iterations,
            buffer,
        ),
    }
}
