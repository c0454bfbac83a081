//! The sizes of a Tiny Tapeout project: what each holds and costs. A tile is Tiny Tapeout's unit of area and price, and
//! a shuttle is one of its manufacturing runs.

use std::fmt;

use super::{Floorplan, Process, RamMacro};
use crate::config::TILES;

/// What a user pays for a chip, besides the price of its tiles.
pub fn other_costs(needs_pmod: bool) -> &'static str {
    match needs_pmod {
        true => "about EUR 300 for the chip on its board, 15 for shipping, and a QSPI Pmod",
        false => "about EUR 300 for the chip on its board, and 15 for shipping",
    }
}

/// The logic and the RAM macros that a project's tiles must hold.
#[derive(Clone, Copy, Debug)]
pub struct TileContents<'a> {
    /// The area of the logic after synthesis.
    pub logic_um2: f64,
    pub macros: &'a [&'static RamMacro],
}

/// The size of a project on a Tiny Tapeout shuttle, in columns and rows of tiles.
#[derive(Clone, Copy, Debug)]
pub struct ShuttleTiles {
    pub process: &'static Process,
    columns: u32,
    rows: u32,
}

impl ShuttleTiles {
    /// Parses a size such as `4x2`. `None` if the shuttle does not offer that size.
    pub fn named(process: &'static Process, name: &str) -> Option<Self> {
        let (columns, rows) = TILES.contains(&name).then_some(name)?.split_once('x')?;
        Some(Self { process, columns: columns.parse().ok()?, rows: rows.parse().ok()? })
    }

    /// The cheapest size that holds the contents. Sizes up to two tiles high are preferred, because not every
    /// shuttle offers taller ones.
    pub fn smallest_for(process: &'static Process, contents: TileContents) -> Option<Self> {
        let sizes = TILES.into_iter().filter_map(|name| Self::named(process, name));
        sizes.filter(|size| size.holds(contents)).min_by_key(|size| (size.rows > 2, size.price_eur()))
    }

    pub fn holds(self, contents: TileContents) -> bool {
        self.capacity_um2(contents.macros).is_some_and(|capacity| contents.logic_um2 <= capacity)
    }

    /// The largest area of synthesised logic that fits beside these macros. `None` if the macros themselves do not
    /// fit.
    pub fn capacity_um2(self, macros: &[&RamMacro]) -> Option<f64> {
        Floorplan::new(self, macros).map(|plan| self.process.tiles.max_fill * plan.free_um2)
    }

    pub fn price_eur(self) -> u32 {
        self.columns * self.rows * self.process.tiles.euros_a_tile
    }

    /// The die's width and height.
    pub fn die_um(self) -> (f64, f64) {
        (self.process.tiles.die_um)(self.columns, self.rows)
    }
}

impl fmt::Display for ShuttleTiles {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.columns, self.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::{ihp::SG13G2, sky130::SKY130};

    #[test]
    fn cores_have_the_areas_that_the_floorplan_gives() {
        let sky130 = [("1x1", 16_493.0), ("3x2", 110_874.0), ("8x2", 302_420.0), ("4x4", 342_569.0)];
        let ihp = [("2x2", 126_685.0), ("8x2", 526_140.0), ("3x4", 443_784.0), ("8x4", 1_208_173.0)];
        for (process, areas) in [(&SKY130, sky130), (&SG13G2, ihp)] {
            for (name, area) in areas {
                let plan = Floorplan::new(ShuttleTiles::named(process, name).unwrap(), &[]).unwrap();
                assert!((plan.free_um2 - area).abs() < 1.0, "{name}");
            }
        }
        assert!(ShuttleTiles::named(&SKY130, "7x2").is_none());
    }

    #[test]
    fn the_smallest_size_is_two_high_where_one_will_do() {
        let smallest = |logic_um2| {
            ShuttleTiles::smallest_for(&SKY130, TileContents { logic_um2, macros: &[] })
                .map(|size| size.to_string())
        };
        assert_eq!(smallest(80_000.0).unwrap(), "4x2");
        assert_eq!(
            smallest(ShuttleTiles::named(&SKY130, "3x4").unwrap().capacity_um2(&[]).unwrap()).unwrap(),
            "8x2"
        );
        assert_eq!(smallest(280_000.0).unwrap(), "6x4");
        assert_eq!(smallest(1e6), None);
    }
}
