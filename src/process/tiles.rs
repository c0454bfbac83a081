//! Tiny Tapeout's sizes: what each holds and costs.

use std::fmt;

use super::Process;
use crate::config::TILES;

/// What it takes to get a chip, beside the price of its tiles.
pub const OTHER_COSTS: &str = "about EUR 300 for the chip on its board, 15 for shipping, and a QSPI Pmod";

#[derive(Clone, Copy, Debug)]
pub struct Tiles {
    pub process: &'static Process,
    columns: u32,
    rows: u32,
}

impl Tiles {
    /// From a name such as `4x2`, if the shuttle offers that size.
    pub fn named(process: &'static Process, name: &str) -> Option<Self> {
        let (columns, rows) = TILES.contains(&name).then_some(name)?.split_once('x')?;
        Some(Self { process, columns: columns.parse().ok()?, rows: rows.parse().ok()? })
    }

    /// The cheapest size that holds this much synthesised logic. Sizes that are two tiles high come first:
    /// taller ones are not on every shuttle.
    pub fn smallest_for(process: &'static Process, area_um2: f64) -> Option<Self> {
        let sizes = TILES.into_iter().filter_map(|name| Self::named(process, name));
        sizes.filter(|size| size.holds(area_um2)).min_by_key(|size| (size.rows > 2, size.price_eur()))
    }

    pub fn holds(self, area_um2: f64) -> bool {
        area_um2 <= self.capacity_um2()
    }

    /// The most synthesised logic that it holds.
    pub fn capacity_um2(self) -> f64 {
        self.process.tiles.max_fill * self.core_um2()
    }

    pub fn price_eur(self) -> u32 {
        self.columns * self.rows * self.process.tiles.euros_a_tile
    }

    /// The width and the height.
    pub fn die_um(self) -> (f64, f64) {
        (self.process.tiles.die_um)(self.columns, self.rows)
    }

    /// The die, less six sites at each side and a row above and below.
    fn core_um2(self) -> f64 {
        let (width, height) = self.die_um();
        let cells = &self.process.cells;
        (width - 12.0 * cells.site_width_um) * (height - 2.0 * cells.row_height_um)
    }
}

impl fmt::Display for Tiles {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.columns, self.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::sky130::SKY130;

    #[test]
    fn cores_have_the_areas_that_the_floorplan_gives() {
        for (name, area) in [("1x1", 16_493.0), ("3x2", 110_874.0), ("8x2", 302_420.0), ("4x4", 342_569.0)] {
            assert!((Tiles::named(&SKY130, name).unwrap().core_um2() - area).abs() < 1.0, "{name}");
        }
        assert!(Tiles::named(&SKY130, "7x2").is_none());
    }

    #[test]
    fn the_smallest_size_is_two_high_where_one_will_do() {
        let smallest = |area| Tiles::smallest_for(&SKY130, area).map(|size| size.to_string());
        assert_eq!(smallest(80_000.0).unwrap(), "4x2");
        assert_eq!(smallest(Tiles::named(&SKY130, "3x4").unwrap().capacity_um2()).unwrap(), "8x2");
        assert_eq!(smallest(250_000.0).unwrap(), "6x4");
        assert_eq!(smallest(1e6), None);
    }
}
