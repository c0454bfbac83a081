//! The nodes that are no matrix product. A vector's lanes are eight neighbouring columns of the result, so each sum
//! still adds its terms in the order of the depth. `run.rs` says what a run is.

use std::ops::Range;

use super::{
    context::{NodeContext, RunBuffers, ThreadScratch},
    plan::{NodeWork, PlannedNode, TermPlan},
    reader::{OperandReader, repeat_first},
    run::{RUN_LENGTH, RunBuffer, VectorRun},
    simd::{Bits8, LANES, Simd8},
    tables,
    writer::ResultWriter,
};
use crate::{
    engine::fast::{piece, pieces, processor::with_simd, threads::share},
    graph::{Axis, Causal, Term},
    numerics::mx::FACTOR_BITS,
};

/// The bits of an `f32` that a factor keeps.
const FACTOR_MASK: u32 = u32::MAX << (f32::MANTISSA_DIGITS - FACTOR_BITS);
/// From this many columns on, a run follows a row, which suits the caches. Narrower results give longer runs down
/// their columns.
const WIDE: usize = 16 * LANES;
/// Each thread takes several parts of a node, since a causal mask makes some parts much smaller than others.
const PARTS_FOR_A_THREAD: usize = 4;

pub fn run(context: &NodeContext, node: &PlannedNode, scratches: &mut [ThreadScratch]) {
    let [rows, columns, depths] = context.loops(node);
    let terms = if matches!(node.work, NodeWork::Lookup { .. }) { 1 } else { depths.len() };
    // A term takes about a cycle.
    let scratches = context.memory.tuning.threads.worth(|| rows.len() * columns.len() * terms, scratches);
    let compute = |rows, columns, buffers: &mut ThreadScratch| {
        let loops = [rows, columns, depths.clone()];
        with_simd!(context.processor(), |simd| compute(simd, context, node, loops, &mut buffers.runs))
    };
    if let [alone] = scratches {
        return compute(rows, columns, alone);
    }
    let parts = PARTS_FOR_A_THREAD * scratches.len();
    if rows.len() >= parts {
        let size = rows.len().div_ceil(parts);
        share(scratches, rows.len().div_ceil(size), |part, buffers| {
            compute(piece(&rows, size, part), columns.clone(), buffers)
        });
    } else {
        let size = columns.len().div_ceil(parts).next_multiple_of(LANES);
        share(scratches, columns.len().div_ceil(size), |part, buffers| {
            compute(rows.clone(), piece(&columns, size, part), buffers)
        });
    }
}

#[inline(always)]
fn compute<S: Simd8>(
    simd: S,
    context: &NodeContext,
    node: &PlannedNode,
    [rows, columns, depths]: [Range<usize>; 3],
    buffers: &mut RunBuffers,
) {
    let mut writer = ResultWriter::new(simd, context, node);
    let runs_down = node.result_mask.is_some() || columns.len() < WIDE.min(LANES * rows.len());
    for rows in pieces(rows, if runs_down { RUN_LENGTH } else { 1 }) {
        let mut column = columns.start;
        while column < columns.end {
            let left = columns.end - column;
            let mut run =
                VectorRun::new(Axis::Column, column..column + left.min(LANES), Axis::Row, rows.clone());
            if runs_down || left < LANES {
                column += LANES;
                run = run.part(run.partly_visible(node.result_mask));
            } else {
                run = VectorRun { along: Axis::Column, count: RUN_LENGTH.min(left / LANES), ..run };
                column += run.count * LANES;
            }
            if run.count > 0 {
                compute_sums(simd, context, node, &run, &depths, buffers);
                writer.write(&run, &mut buffers.a, |vector| buffers.sums[vector % RUN_LENGTH]);
            }
        }
    }
    writer.finish();
}

/// Leaves the sums of a run of results in `buffers.sums`.
#[inline(always)]
fn compute_sums<S: Simd8>(
    simd: S,
    context: &NodeContext,
    node: &PlannedNode,
    run: &VectorRun,
    depths: &Range<usize>,
    buffers: &mut RunBuffers,
) {
    let RunBuffers { a, b, terms, sums } = buffers;
    match &node.work {
        NodeWork::Nothing => sums[..run.count].fill([0; LANES]),
        NodeWork::StoredSum(sum) => context.reader(sum).fetch(simd, run, sums),
        NodeWork::Lookup { ids, table } => {
            look_up(context.reader(ids), context.reader(table), run, depths, sums)
        }
        NodeWork::OneTerm(plan) => compute_terms(simd, context, plan, run, [a, b], sums),
        NodeWork::Reduction(plan) => {
            for (vector, sum) in sums[..run.count].iter_mut().enumerate() {
                let [row, column, _] = run.part(vector..vector + 1).first;
                let first = [row, column, depths.start];
                let all = VectorRun { first, along: Axis::Depth, count: depths.len(), ..*run };
                *sum = simd.vector(if plan.term == Term::Max { f32::MIN } else { 0.0 }).bits();
                for depths in pieces(all.partly_visible(node.depth_mask), RUN_LENGTH) {
                    let run = all.part(depths);
                    compute_terms(simd, context, plan, &run, [&mut *a, &mut *b], terms);
                    *sum = fold(simd, plan.term, node.depth_mask, &run, terms, *sum);
                }
            }
        }
        NodeWork::Product(_) => unreachable!("a matrix product has kernels of its own"),
    }
}

#[inline(always)]
fn compute_terms<S: Simd8>(
    simd: S,
    context: &NodeContext,
    plan: &TermPlan,
    run: &VectorRun,
    [a, b]: [&mut RunBuffer; 2],
    terms: &mut RunBuffer,
) {
    context.reader(&plan.a).fetch(simd, run, a);
    let distinct = context.reader(&plan.b).fetch_distinct(simd, run, b);
    if let Some(function) = plan.function {
        tables::apply(simd, function, plan.b.width, &mut b[..distinct]);
    }
    repeat_first(simd, b, distinct..run.count);
    let terms = terms[..run.count].iter_mut().enumerate();
    if let Term::OneHot(axis) = plan.term {
        for (vector, term) in terms {
            let is_hot = simd.vector(a[vector]).to_integers().equals(run.indices(simd, axis, vector));
            *term = (is_hot & b[vector]).bits();
        }
    } else {
        for (vector, term) in terms {
            *term = (simd.vector(a[vector]) & FACTOR_MASK)
                .multiply_floats(simd.vector(b[vector]) & FACTOR_MASK)
                .bits();
        }
    }
}

/// Adds the visible terms of a run along the depth to `sum`, or for [`Term::Max`] keeps the largest of them all.
#[inline(always)]
fn fold<S: Simd8>(
    simd: S,
    term: Term,
    mask: Option<Causal>,
    run: &VectorRun,
    terms: &mut RunBuffer,
    sum: Bits8,
) -> Bits8 {
    let terms = &mut terms[..run.count];
    let is_max = term == Term::Max;
    let neutral = simd.vector(if is_max { f32::MIN } else { 0.0 });
    let whole = run.wholly_visible(mask);
    for vector in (0..whole.start).chain(whole.end..run.count) {
        terms[vector] =
            run.visible_lanes(simd, mask, vector).select(simd.vector(terms[vector]), neutral).bits();
    }
    let mut sum = simd.vector(sum);
    if is_max {
        for &mut term in terms {
            sum = sum.max_floats(term);
        }
    } else {
        for &mut term in terms {
            sum = sum.add_floats(term);
        }
    }
    sum.bits()
}

/// A one-hot sum along the depth has one term: that of `table` at the depth which `ids` names.
fn look_up(
    ids: OperandReader,
    table: OperandReader,
    run: &VectorRun,
    depths: &Range<usize>,
    sums: &mut RunBuffer,
) {
    for (vector, sums) in sums[..run.count].iter_mut().enumerate() {
        let [row, first_column, _] = run.part(vector..vector + 1).first;
        for (lane, sum) in sums[..run.lanes].iter_mut().enumerate() {
            let column = first_column + lane;
            let id = ids.get([row, column, 0]) as usize;
            *sum = if depths.contains(&id) { table.get([row, column, id]).to_bits() } else { 0 };
        }
    }
}
