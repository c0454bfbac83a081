//! Runs a small node along its routes, if its sums fit 32 bits.

use super::{
    finish::{Sheet, Tally, finish},
    lanes::{Group, LANES, Lanes},
    memory::Scratch,
    pack::{pair_lines, turn_runs},
    panel::{Run, Work, spread},
    plan::{Kernel, Source, Terms},
    route::{BRIEF_SIDE, Operands, Packing, Reading, Route, Routes},
    sums::{self, with_formula},
    tile::dots,
};

/// Eight packed lanes or lines.
type Packed = [Group; BRIEF_SIDE / 2];

/// The operands of a matrix product must fit 16 bits.
#[inline(always)]
pub fn pack_b<V: Lanes>(blocks: &[Group], routes: &Routes, scratch: &Scratch) {
    for (&packing, packed) in routes.b.iter().zip(scratch.band.as_chunks().0) {
        pack::<V>(blocks, packing, packed);
    }
}

#[inline(always)]
pub fn panel<V: Lanes>(work: &Work, terms: &Terms, route: &Route, scratch: &Scratch) -> Tally {
    let (blocks, sums, [a_room, b_room]) = (work.blocks, &scratch.sums[..], &scratch.operands);
    let results = &blocks[route.results.start as usize..route.results.end as usize];
    let (first_lane, turns) = (route.first_lane as usize, route.turns as usize);
    match route.operands {
        Operands::Read([a, b]) => {
            let a = read::<V>(blocks, &terms.a, a, turns, a_room).spelt_out(turns, a_room);
            let b = read::<V>(blocks, &terms.b, b, turns, b_room);
            with_formula!(terms, work.tables, |term| match terms.kernel {
                Kernel::Elementwise => sums::each::<V, V>(a, b, sums, term),
                _ => sums::total::<V, V>(work.plan, terms, first_lane, a, b, term).store(sums),
            });
        }
        Operands::Packed { a, pairs, skipped } => {
            let (room, groups): (&Packed, &[Packed]) =
                scratch.band.as_chunks().0.split_last().expect("there is room");
            pack::<V>(blocks, a, room);
            let (pairs, mut left) = (skipped as usize..(skipped + pairs) as usize, results.len());
            let a = &room[..pairs.len()];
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
    let addends = match (&work.plan.addend, route.addend) {
        (Some(source), Some(addend)) => {
            read::<V>(blocks, source, addend, results.len(), b_room).spelt_out(results.len(), b_room)
        }
        _ => results,
    };
    let (first_line, offsets) = (route.first_line as usize, &scratch.offsets[..]);
    finish::<V, V>(Sheet { work, first_lane, first_line, results, sums, addends, offsets })
}

#[inline(always)]
fn pack<V: Lanes>(blocks: &[Group], Packing { start, count, step }: Packing, packed: &Packed) {
    let [start, count, step] = [start as usize, count as usize, step as usize];
    match step {
        0 => pair_lines::<V>(
            &blocks[start..start + count],
            packed,
            #[inline(always)]
            |whole| whole,
        ),
        _ => turn_runs::<V>(
            blocks,
            start,
            step,
            &packed[..4 * count],
            #[inline(always)]
            |whole| whole,
        ),
    }
}

#[inline(always)]
fn write<V: Lanes, const LINES: usize>(dots: [V; LINES], sums: &[Group; LANES]) {
    for line in 0..LINES {
        dots[line].write(&sums[line]);
    }
}

#[inline(always)]
fn read<'a, V: Lanes>(
    blocks: &'a [Group],
    source: &Source,
    reading: Reading,
    turns: usize,
    room: &'a [Group],
) -> Run<'a, V> {
    match reading {
        Reading::Each { start } => Run::Each(&blocks[start as usize..start as usize + turns]),
        Reading::Same { block } => Run::Same(V::read(&blocks[block as usize])),
        Reading::Scalar { block } => Run::Same(V::splat(blocks[block as usize].0[0].get())),
        Reading::Vector { first_turn } => {
            spread::<V>(blocks, &source.place, 0, first_turn as usize..first_turn as usize + turns, room)
        }
    }
}
