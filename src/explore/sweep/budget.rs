//! The limits within which a sweep names its best point. A point is one of the configs that the sweep tries.

use std::{fmt, str::FromStr};

use super::{Point, Status};

#[derive(Clone, Copy, Debug)]
enum BudgetedCost {
    Tiles,
    Area,
    Cycles,
}

/// An upper limit on one cost.
#[derive(Clone, Debug)]
pub struct Budget {
    cost: BudgetedCost,
    most: f64,
    text: String,
}

/// The number of Tiny Tapeout's tiles in a size such as `3x2`, or in a plain number such as `6`.
fn tile_count(size: &str) -> Option<f64> {
    size.split('x').map(|factor| factor.trim().parse::<u16>().ok().map(f64::from)).product()
}

impl Budget {
    /// Whether the point is within this budget. A cost that `--synth` or `--cosim` measured replaces its estimate.
    fn admits(&self, point: &Point) -> bool {
        let spent = match self.cost {
            BudgetedCost::Tiles => point.tiles.as_deref().and_then(tile_count),
            BudgetedCost::Area => point.synth_area_um2.or(point.area_um2),
            BudgetedCost::Cycles => point.rtl_cycles_per_token.or(point.cycles_per_token),
        };
        spent.is_some_and(|spent| spent <= self.most)
    }

    /// The `ok` point with the lowest loss within all of `budgets`. Ties go to the fastest point, and then the
    /// smallest.
    pub fn best<'a>(budgets: &[Self], points: &'a [Point]) -> Option<&'a Point> {
        let is_within = |point: &&Point| budgets.iter().all(|budget| budget.admits(point));
        let rank = |point: &Point| [point.heldout_loss, point.cycles_per_token, point.area_um2];
        let admitted = points.iter().filter(|point| point.status == Status::Ok).filter(is_within);
        admitted.reduce(|best, point| if rank(point) < rank(best) { point } else { best })
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |most: &str| most.trim().parse().ok();
        let (cost, most) = match text.split_once('=').map(|(cost, most)| (cost.trim(), most)) {
            Some(("tiles", most)) => (BudgetedCost::Tiles, tile_count(most)),
            Some(("area", most)) => (BudgetedCost::Area, number(most)),
            Some(("cycles", most)) => (BudgetedCost::Cycles, number(most)),
            _ => (BudgetedCost::Area, None),
        };
        let most =
            most.filter(|&most| most > 0.0).ok_or("write tiles=6, area=80000 (in um^2) or cycles=50000")?;
        Ok(Self { cost, most, text: text.into() })
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
