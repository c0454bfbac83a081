//! Finds neighbouring cells that leave a notch in the npc (nitride poly cut) layer. Tiny Tapeout's precheck rejects
//! that, and Magic's DRC misses it.

use super::cells::StandardCell;
use crate::process::Cells;

/// Returns a failure's message for each cell of a kind in `Cells::clashing` that touches a tie cell.
/// `constraints.sdc` moves such cells apart, and this checks that it did.
pub fn notches(kinds: &Cells, cells: &[StandardCell]) -> Vec<String> {
    let edges = |(kind, width_um): (&'static str, f64)| {
        let of_kind = cells.iter().filter(move |cell| cell.kind.strip_prefix(kinds.prefix) == Some(kind));
        of_kind.flat_map(move |cell| {
            let (x, y) = cell.place_um;
            [x, x + width_um].map(|x| ([x, y].map(|microns| (microns * 1000.0).round() as i64), &cell.name))
        })
    };
    let ties: Vec<_> = edges(kinds.tie).collect();
    let reason = |(edge, name)| {
        let (_, tie) = ties.iter().find(|(tie_edge, _)| *tie_edge == edge)?;
        Some(format!(
            "{name} touches the tie cell {tie}, which can break the precheck's rule npc.2. \
             A small change to [hardware] gives another placement"
        ))
    };
    kinds.clashing.iter().copied().flat_map(edges).filter_map(reason).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::asic::cells::layout_cells;

    #[test]
    fn only_a_clashing_cell_that_touches_a_tie_is_a_notch() {
        let kinds @ Cells { prefix, .. } = &crate::process::of(Default::default()).cells;
        let count = |kind: &str, x: u32, y: u32| {
            let def = format!(
                "- tie {prefix}conb_1 + SOURCE TIMING + PLACED ( 80960 146880 ) FS ;
                 - gate {prefix}{kind} + PLACED ( {x} {y} ) FS ;"
            );
            notches(kinds, &layout_cells(&def)).len()
        };
        assert_eq!([count("and3_1", 82340, 146880), count("a21boi_2", 76820, 146880)], [1, 1]);
        let apart = [count("and3_1", 82800, 146880), count("and3_1", 82340, 149600)];
        assert_eq!((apart, count("and3_2", 82340, 146880)), ([0, 0], 0));
    }
}
