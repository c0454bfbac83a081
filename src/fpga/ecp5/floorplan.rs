//! Chooses the site of each DSP and each block RAM of a large dense core on an ECP5-85F.
//!
//! Where these *hard blocks* fill most of a device, nextpnr scatters those of one unit across the die, and the wires
//! between them cannot be routed. With the hard blocks fixed, it places the logic around them well.
//!
//! ```text
//! row 82   block RAM   ┐ the scratchpad, a bank in each group of columns
//! row 70   block RAM   ┘
//! row 58   DSP         the matrix unit's cells; in the middle also the cutter and the lanes
//! row 46   block RAM   the feeder, the function tables, the rest of the scratchpad
//! row 34   DSP         ┐
//! row 22   block RAM   │ each cell in an upright stripe, with its accumulators
//! row 10   DSP         ┘
//! ```
//!
//! The stripes are narrow because 512 wires of operands go from each cell to the next, and only sums run along one.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use serde_json::Value;

const DSP: &str = "MULT18X18D";
const BLOCK_RAM: &str = "DP16KD";
/// The first column of each group. A group has four sites in each row of hard blocks.
const GROUPS: [usize; 13] = [4, 13, 22, 31, 40, 49, 58, 69, 78, 87, 96, 105, 114];
/// The column of each of those sites within its group, and the site's name.
const DSP_SITES: [(usize, &str); 4] = [(0, "MULT18_0"), (1, "MULT18_1"), (4, "MULT18_4"), (5, "MULT18_5")];
const RAM_SITES: [(usize, &str); 4] = [(0, "EBR0"), (2, "EBR1"), (4, "EBR2"), (6, "EBR3")];
const ROW_SITES: usize = GROUPS.len() * RAM_SITES.len();
const DSP_ROWS: [usize; 3] = [10, 34, 58];
const RAM_ROWS: [usize; 4] = [22, 46, 70, 82];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct HardSite {
    row: usize,
    column: usize,
    name: &'static str,
}

/// The site of each hard block, by the block's name in the netlist.
type SitePlan<'a> = BTreeMap<&'a str, HardSite>;

/// Writes each hard block's site into Yosys's netlist, if the design is one that needs it. Returns whether it is.
pub fn fix_hard_blocks(netlist_path: &Path, top: &str) -> Result<bool> {
    let mut netlist: Value = serde_json::from_slice(&fs::read(netlist_path)?)?;
    let cells =
        netlist["modules"][top]["cells"].as_object_mut().context("Yosys's netlist lacks the top module")?;
    let of_kind = |kind: &str| {
        let blocks = cells.iter().filter(|(_, cell)| cell["type"] == kind);
        Vec::from_iter(blocks.map(|(name, _)| name.clone()))
    };
    let dsps = of_kind(DSP);
    let rams = of_kind(BLOCK_RAM);
    let Some(plan) = plan(&dsps, &rams) else { return Ok(false) };
    for (block, HardSite { row, column, name }) in plan {
        cells[block]["attributes"]["BEL"] = format!("X{column}/Y{row}/{name}").into();
    }
    fs::write(netlist_path, serde_json::to_vec(&netlist)?)?;
    Ok(true)
}

/// `None` for a design that has no dense core, that leaves half of the hard blocks free, or that does not fit this
/// layout. A plan has every block, since nextpnr's static placer would put any that is left at a random site.
fn plan<'a>(dsps: &'a [String], rams: &'a [String]) -> Option<SitePlan<'a>> {
    let is_crowded =
        2 * dsps.len() > DSP_ROWS.len() * ROW_SITES || 2 * rams.len() > RAM_ROWS.len() * ROW_SITES;
    if !is_crowded || !rams.iter().any(|name| name.contains("matrix_unit")) {
        return None;
    }
    let mut plan = plan_dsps(in_natural_order(dsps))?;
    plan.extend(plan_rams(in_natural_order(rams))?);
    Some(plan)
}

fn plan_dsps(mut blocks: Vec<&str>) -> Option<SitePlan<'_>> {
    let products = take(&mut blocks, "matrix_cell");
    let top_row = sites(&DSP_ROWS[2..], DSP_SITES);
    let mut plan = spread(&blocks, &top_row[ROW_SITES / 4..][..ROW_SITES / 2])?;

    let mut free = sites(&DSP_ROWS, DSP_SITES);
    free.retain(|site| !plan.values().any(|taken| taken == site));
    let cell_of = |name: &str| name.split_once("matrix_cell").map(|(path, _)| path.to_owned());
    let cells = Vec::from_iter(products.chunk_by(|first, second| cell_of(first) == cell_of(second)));
    for (number, cell) in cells.iter().enumerate() {
        let mut stripe =
            free[number * free.len() / cells.len()..(number + 1) * free.len() / cells.len()].to_vec();
        // Row by row, so that a pair of operands finds its multiplier at the same height in each cell.
        stripe.sort();
        plan.extend(spread(cell, stripe.get(..cell.len())?)?);
    }
    Some(plan)
}

fn plan_rams(mut blocks: Vec<&str>) -> Option<SitePlan<'_>> {
    let accumulators = take(&mut blocks, "matrix_cell");
    let banks = take(&mut blocks, "scratchpad");
    let tables = take(&mut blocks, "function_unit");
    let mut feeder = take(&mut blocks, "feeder");
    // The feeder writes each part of a block to a RAM of rows and to one of columns, which belong side by side.
    feeder.sort_by_key(|name| numbers_in(name));

    let (top_banks, other_banks) = banks.split_at(banks.len().min(2 * ROW_SITES));
    // What is left belongs to an SoC around the core. In the middle, it moves no accumulator far from its cell.
    let (lowest_rest, other_rest) =
        blocks.split_at(blocks.len().min(ROW_SITES.checked_sub(accumulators.len())?));
    let (left, right) = accumulators.split_at(accumulators.len() / 2);
    let mut plan = spread(&[left, lowest_rest, right].concat(), &sites(&RAM_ROWS[..1], RAM_SITES))?;
    plan.extend(spread(
        &[&feeder, &tables, other_rest, other_banks].concat(),
        &sites(&RAM_ROWS[1..2], RAM_SITES),
    )?);
    plan.extend(spread(top_banks, &sites(&RAM_ROWS[2..], RAM_SITES))?);
    Some(plan)
}

/// The sites of some rows, from left to right.
fn sites(rows: &[usize], of_group: [(usize, &'static str); 4]) -> Vec<HardSite> {
    let columns = GROUPS.into_iter().flat_map(|first| of_group.map(|(offset, name)| (first + offset, name)));
    columns.flat_map(|(column, name)| rows.iter().map(move |&row| HardSite { row, column, name })).collect()
}

/// Gives the blocks sites in order, with the spare ones evenly between them. `None` if there are too few.
fn spread<'a>(blocks: &[&'a str], sites: &[HardSite]) -> Option<SitePlan<'a>> {
    let placed = |(number, &block): (usize, &&'a str)| (block, sites[number * sites.len() / blocks.len()]);
    (blocks.len() <= sites.len()).then(|| blocks.iter().enumerate().map(placed).collect())
}

/// Removes the blocks that lie in an instance called `unit`, and returns them.
fn take<'a>(blocks: &mut Vec<&'a str>, unit: &str) -> Vec<&'a str> {
    blocks.extract_if(.., |name| name.contains(unit)).collect()
}

/// Sorted by path, with `banks[2]` before `banks[10]`.
fn in_natural_order(names: &[String]) -> Vec<&str> {
    let mut sorted = Vec::from_iter(names.iter().map(String::as_str));
    sorted.sort_by_key(|name| (name.split(|letter: char| letter.is_ascii_digit()).next(), numbers_in(name)));
    sorted
}

fn numbers_in(name: &str) -> Vec<u64> {
    name.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Names such as Yosys gives to `each` blocks in each of `units` units. `#` stands for a unit's number.
    fn names(path: &str, units: usize, each: usize) -> Vec<String> {
        let name = |index: usize| {
            format!("core.{}.{}", path.replace('#', &(index / each).to_string()), index % each)
        };
        (0..units * each).map(name).collect()
    }

    #[test]
    fn every_block_of_a_full_device_gets_a_site_of_its_own_beside_the_others_of_its_unit() {
        let dsps = [names("matrix_unit.cells[#].matrix_cell.dot", 8, 16), names("lanes[#]", 8, 2)].concat();
        let rams = [
            names("matrix_unit.cells[#].matrix_cell.sums", 8, 4),
            names("scratchpad.banks[#].words", 16, 8),
            names("matrix_unit.feeder.ram_#", 2, 8),
            names("lanes[#].function_unit", 4, 1),
            names("cpu", 1, 26),
        ]
        .concat();
        let plan = plan(&dsps, &rams).unwrap();
        assert_eq!(BTreeSet::from_iter(plan.values()).len(), dsps.len() + rams.len());
        let width = |unit: String, blocks: &[String]| {
            let own = blocks.iter().filter(|name| name.contains(&unit));
            let columns = BTreeSet::from_iter(own.map(|name| plan[name.as_str()].column));
            columns.last().unwrap() - columns.first().unwrap()
        };
        assert!((0..8).all(|cell| width(format!("cells[{cell}]"), &dsps) <= 20));
        assert!((0..16).all(|bank| width(format!("banks[{bank}]"), &rams) <= 20));
    }

    #[test]
    fn a_small_core_an_overfull_one_and_another_design_are_left_to_nextpnr() {
        let accumulators = names("matrix_unit.cells[#].matrix_cell.sums", 1, 4);
        assert!(plan(&[], &accumulators).is_none());
        assert!(plan(&[], &[accumulators, names("scratchpad.banks[#]", 16, 16)].concat()).is_none());
        assert!(plan(&[], &names("memory", 1, 150)).is_none());
    }
}
