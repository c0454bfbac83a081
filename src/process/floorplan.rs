//! Where RAM macros go in a tile.
//!
//! The power stripes run from edge to edge along the macros' own supply columns, so a macro stands upright, and
//! only one of its own width can be above it. Its pins must face the logic. So they stand in a row along the lower
//! edge, from the right, and short ones may also hang from the upper edge.

use super::{RamMacro, Tiles};

/// Between neighbours. No row of cells fits there, which would lack a stripe.
const GAP_UM: f64 = 4.8;
/// LibreLane keeps cells this far from a macro.
const HALO_UM: f64 = 10.0;
/// In front of a macro's pins. Less than the first holds only their wires and buffers.
const ROOM_FOR_LOGIC_UM: f64 = 200.0;
const ROOM_FOR_WIRES_UM: f64 = 60.0;
/// The tile's own pins are at the left of its upper edge.
const TILE_PINS_UM: f64 = 220.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Site {
    /// The lower left corner.
    pub place_um: (f64, f64),
    /// It is turned upside down, so that its pins face up.
    pub is_flipped: bool,
}

pub struct Floorplan {
    /// In the order of the macros.
    pub sites: Vec<Site>,
    /// The left, lower, right and upper edge of each strip that is kept for wires.
    pub channels: Vec<[f64; 4]>,
    /// The part of the core that is left for logic.
    pub free_um2: f64,
}

impl Floorplan {
    /// `None` if the macros do not fit.
    pub fn new(tiles: Tiles, macros: &[&RamMacro]) -> Option<Self> {
        let (cells, (die_width, die_height)) = (&tiles.process.cells, tiles.die_um());
        let (margin, row) = (6.0 * cells.site_width_um, cells.row_height_um);
        let (mut right, height) = (die_width - margin, die_height - 2.0 * row);
        let on_grid =
            |microns: f64, pitch: f64| ((microns / pitch + 1e-6).floor() * pitch * 100.0).round() / 100.0;

        let mut order = Vec::from_iter(0..macros.len());
        order.sort_by(|&one, &other| macros[other].height_um.total_cmp(&macros[one].height_um));
        let mut plan = Self {
            sites: vec![Site { place_um: (0.0, 0.0), is_flipped: true }; macros.len()],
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
                plan.sites[upper] = Site { place_um: (left, bottom), is_flipped: false };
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
        let (kinds, mut random, mut placed) = (SG13G2.rams.as_ref().unwrap().macros, Random::keyed(&[]), 0);
        for _ in 0..2000 {
            let tiles = Tiles::named(&SG13G2, ["2x2", "8x2", "4x4", "8x4"][random.below(4)]).unwrap();
            let macros = Vec::from_iter((0..=random.below(10)).map(|_| &kinds[random.below(kinds.len())]));
            let Some(plan) = Floorplan::new(tiles, &macros) else { continue };
            placed += 1;
            let boxes = Vec::from_iter(plan.sites.iter().zip(&macros).map(
                |(Site { place_um: (x, y), .. }, kind)| [*x, *y, x + kind.width_um, y + kind.height_um],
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
