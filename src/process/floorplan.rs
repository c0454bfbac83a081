//! Where RAM macros go on the die of a Tiny Tapeout project. The core is the part of the die inside its margins.
//!
//! The power stripes run vertically from edge to edge, along the macros' own supply columns. So a macro cannot be
//! rotated, and only a macro of the same width can be above it. Its pins must also face the logic. The macros
//! therefore stand in a row along the lower edge, from the right, and short ones may also hang from the upper edge.

use super::{RamMacro, ShuttleTiles};

/// The gap between neighbouring macros. It is too narrow for cells, which would have no power stripe there.
const GAP_UM: f64 = 4.8;
/// The core ends this many placement sites from the die's left and right edges, and one row of cells from the other
/// two.
const MARGIN_SITES: f64 = 6.0;
/// LibreLane keeps cells this far from a macro.
const HALO_UM: f64 = 10.0;
/// The least height of the space in front of a macro's pins in which logic is placed. A space of less height is kept
/// for the pins' wires and buffers.
const ROOM_FOR_LOGIC_UM: f64 = 200.0;
/// The least height of the space in front of a macro's pins that the pins' wires need.
const ROOM_FOR_WIRES_UM: f64 = 60.0;
/// The project's own pins take this much of the die's upper edge, from the left. No macro may hang there.
const TILE_PINS_UM: f64 = 220.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MacroSite {
    /// The lower left corner.
    pub place_um: (f64, f64),
    /// The macro is mirrored top to bottom, so that its pins face up.
    pub is_flipped: bool,
}

pub struct Floorplan {
    /// The place of each macro, in the order in which the macros were given.
    pub sites: Vec<MacroSite>,
    /// The left, lower, right and upper edge of each strip that is kept for wires.
    pub channels: Vec<[f64; 4]>,
    /// The part of the core that is left for logic.
    pub free_um2: f64,
}

impl Floorplan {
    /// Places the macros, the tallest first. `None` if they do not fit.
    pub fn new(tiles: ShuttleTiles, macros: &[&RamMacro]) -> Option<Self> {
        let cells = &tiles.process.cells;
        let (die_width, die_height) = tiles.die_um();
        let margin = MARGIN_SITES * cells.site_width_um;
        let row = cells.row_height_um;
        let mut right = die_width - margin;
        let height = die_height - 2.0 * row;
        // Rounds down to the grid, and then to 10 nm. The 1e-6 keeps a value that is already on the grid from dropping
        // a whole pitch.
        let on_grid =
            |microns: f64, pitch: f64| ((microns / pitch + 1e-6).floor() * pitch * 100.0).round() / 100.0;

        let mut order = Vec::from_iter(0..macros.len());
        order.sort_by(|&one, &other| macros[other].height_um.total_cmp(&macros[one].height_um));
        let mut plan = Self {
            sites: vec![MacroSite { place_um: (0.0, 0.0), is_flipped: true }; macros.len()],
            channels: Vec::new(),
            free_um2: (right - margin) * height,
        };
        while !order.is_empty() {
            let lower = order.remove(0);
            let left = on_grid(right - macros[lower].width_um, cells.site_width_um);
            let mut room = height - macros[lower].height_um - HALO_UM;
            if left < margin || room < ROOM_FOR_WIRES_UM {
                return None;
            }
            plan.sites[lower].place_um = (left, row);
            let fits_above = |&upper: &usize| {
                macros[upper].width_um == macros[lower].width_um
                    && room - macros[upper].height_um - HALO_UM >= ROOM_FOR_LOGIC_UM
                    && left >= TILE_PINS_UM
            };
            if let Some(upper) = order.iter().position(fits_above).map(|position| order.remove(position)) {
                let bottom = on_grid(row + height - macros[upper].height_um, row);
                plan.sites[upper] = MacroSite { place_um: (left, bottom), is_flipped: false };
                room -= macros[upper].height_um + HALO_UM;
            }
            if room < ROOM_FOR_LOGIC_UM {
                let edges = [left - GAP_UM, row + height - room, right, row + height];
                plan.channels.push(edges.map(f64::floor));
                room = 0.0;
            }
            plan.free_um2 -= (right - left + GAP_UM) * (height - room);
            right = left - GAP_UM;
        }
        Some(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{numerics::random::Random, process::ihp::SG13G2};

    #[test]
    fn macros_lie_apart_inside_the_die_or_are_refused() {
        let kinds = SG13G2.rams.as_ref().unwrap().macros;
        let mut random = Random::keyed(&[]);
        let mut placed = 0;
        for _ in 0..2000 {
            let tiles = ShuttleTiles::named(&SG13G2, ["2x2", "8x2", "4x4", "8x4"][random.below(4)]).unwrap();
            let macros = Vec::from_iter((0..=random.below(10)).map(|_| &kinds[random.below(kinds.len())]));
            let Some(plan) = Floorplan::new(tiles, &macros) else { continue };
            placed += 1;
            let boxes = Vec::from_iter(plan.sites.iter().zip(&macros).map(
                |(MacroSite { place_um: (x, y), .. }, kind)| [*x, *y, x + kind.width_um, y + kind.height_um],
            ));
            for (number, one) in boxes.iter().enumerate() {
                assert!(
                    one[0] > 0.0 && one[1] > 0.0 && one[2] < tiles.die_um().0 && one[3] < tiles.die_um().1
                );
                for other in &boxes[..number] {
                    let is_stacked = one[0] == other[0] && one[2] == other[2];
                    let has_channel = (one[1] - other[3]).max(other[1] - one[3]) > ROOM_FOR_LOGIC_UM;
                    assert!(one[2] < other[0] || other[2] < one[0] || is_stacked && has_channel);
                }
            }
        }
        assert!((200..1800).contains(&placed), "{placed}");
    }
}
