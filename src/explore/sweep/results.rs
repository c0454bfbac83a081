//! A sweep's results: `sweep.json`, which a merge and a report read, and `sweep.csv`, for people.
//!
//! A sweep trains a grid of configs, and a point is one of them. A shard is a part of the grid that runs separately,
//! and a merge joins the shards' results.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Grid, Shard};
use crate::{error::refuse, explore::stored, files::OutputDir, text::inert, train::Verdict};

/// All that the shards of a sweep have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepPlan {
    pub tapegrad_version: String,
    /// The resolved TOML that the grid's settings change.
    pub config: String,
    /// The `chip.toml` that stands in for the config's `[hardware]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chip: Option<String>,
    pub data_sha256: String,
    pub grid: Grid,
    pub cosim: bool,
    pub synth: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub float: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sweep {
    pub format_version: u32,
    pub plan: SweepPlan,
    pub shard: Shard,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    /// The config, its data or its chip was refused.
    Invalid,
    /// `Diverged`, `Stalled` and `Overfitted` say how the worst of the point's training runs ended. There is one run
    /// for each seed.
    Diverged,
    Stalled,
    Overfitted,
    /// The RTL did not match the golden model, an outside tool broke, or tapegrad panicked.
    Failed,
}

/// The results for one config of the grid. The fields are the columns of `sweep.csv`, which also has the varied
/// keys after `point`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Point {
    /// The point's number in the grid.
    pub point: usize,
    pub status: Status,
    pub pareto: bool,
    /// The mean over the seeds.
    pub heldout_loss: Option<f64>,
    /// The sample standard deviation, given two seeds or more.
    pub loss_deviation: Option<f64>,
    /// The mean over the seeds. Only a sweep of classifiers, or of models of prompts, has this column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heldout_accuracy: Option<f64>,
    /// The loss's mean and standard deviation when the point is trained in floating point. Only a sweep with `--float`
    /// has these columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub float_loss: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub float_deviation: Option<f64>,
    pub parameters: Option<u64>,
    pub memory_bytes: Option<usize>,
    pub cycles_per_token: Option<f64>,
    pub tokens_per_second: Option<f64>,
    pub area_um2: Option<f64>,
    pub ram_bits: Option<usize>,
    pub energy_nj_per_token: Option<f64>,
    pub tiles: Option<String>,
    pub price_eur: Option<u32>,
    pub rtl_cycles_per_token: Option<f64>,
    pub synth_area_um2: Option<f64>,
    /// Why the status is not `ok`, or else a warning.
    pub reason: String,
}

impl Point {
    /// Whether the point trained well in software, but its config describes no chip for its arithmetic.
    pub fn lacks_chip(&self) -> bool {
        self.status == Status::Ok && self.area_um2.is_none()
    }

    /// The costs that decide the Pareto front, each signed so that less is better. `None` unless the point is `ok`.
    fn costs(&self) -> Option<Vec<f64>> {
        let ram_bits = self.ram_bits? as f64;
        let speed = self.tokens_per_second?;
        let costs = vec![self.heldout_loss?, self.area_um2?, ram_bits, -speed, self.energy_nj_per_token?];
        (self.status == Status::Ok).then_some(costs)
    }
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Learnt | Verdict::Undertrained => Self::Ok,
            Verdict::Stalled => Self::Stalled,
            Verdict::Diverged => Self::Diverged,
            Verdict::Overfitted => Self::Overfitted,
        }
    }
}

impl Status {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Sweep {
    pub const FILE_NAME: &str = "sweep.json";
    pub const TABLE_NAME: &str = "sweep.csv";
    pub const FORMAT_VERSION: u32 = 1;

    /// Sorts the points, and marks the Pareto front. A point is on it unless another is better in one cost and no
    /// worse in the rest.
    pub(super) fn new(plan: SweepPlan, shard: Shard, mut points: Vec<Point>) -> Self {
        points.sort_by_key(|point| point.point);
        let all: Vec<_> = points.iter().filter_map(Point::costs).collect();
        let beats = |other: &[f64], own: &[f64]| {
            other != own && other.iter().zip(own).all(|(other, own)| other <= own)
        };
        for point in &mut points {
            point.pareto = point.costs().is_some_and(|own| !all.iter().any(|other| beats(other, &own)));
        }
        Self { format_version: Self::FORMAT_VERSION, plan, shard, points }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE_NAME);
        let sweep: Self = stored::read(&path, "sweep's result")?;
        if !sweep.is_sound() {
            refuse!(
                "{} is damaged: its points are not those of its grid. Run the sweep again",
                path.display()
            );
        }
        Ok(sweep)
    }

    /// Whether the points that were read belong to the grid, in order, with none repeated.
    fn is_sound(&self) -> bool {
        let grid = &self.plan.grid;
        let Shard { number, count } = self.shard;
        grid.is_within_limits()
            && (1..=count).contains(&number)
            && self.points.is_sorted_by(|one, next| one.point < next.point)
            && self.points.last().is_none_or(|last| last.point < grid.size())
            && (count > 1 || self.points.len() == grid.size())
    }

    /// The whole sweep, from the folders of all of its shards.
    pub fn merge(folders: &[PathBuf]) -> Result<Self> {
        let shards = folders.iter().map(|folder| Self::read(folder)).collect::<Result<Vec<_>>>()?;
        let Some(Self { plan, shard: Shard { count, .. }, .. }) = shards.first() else {
            refuse!("give --merge the folder of each shard");
        };
        for (place, other) in shards.iter().enumerate() {
            let differences = [
                (other.plan.tapegrad_version != plan.tapegrad_version, "release of tapegrad"),
                (other.plan.config != plan.config, "config"),
                (other.plan.chip != plan.chip, "--chip"),
                (other.plan.data_sha256 != plan.data_sha256, "data"),
                (other.plan != *plan, "--vary, --seeds, --float, --cosim or --synth"),
                (other.shard.count != *count, "number of shards"),
            ];
            let [first, own] = [0, place].map(|place| folders[place].display());
            if let Some((_, what)) = differences.iter().find(|(differs, _)| *differs) {
                refuse!("{own} and {first} differ in their {what}, so they are not shards of one sweep");
            }
            if let Some(twin) = shards[..place].iter().position(|earlier| earlier.shard == other.shard) {
                refuse!(
                    "{own} and {} are both shard {}: give each once",
                    folders[twin].display(),
                    other.shard
                );
            }
        }
        if let Some(number) =
            (1..=*count).find(|&number| shards.iter().all(|given| given.shard.number != number))
        {
            refuse!("shard {number}/{count} is missing: run it, and add its folder to --merge");
        }
        let points = shards.iter().flat_map(|shard| shard.points.clone()).collect();
        let whole = Self::new(plan.clone(), Shard::WHOLE, points);
        if !whole.is_sound() {
            refuse!("a shard is damaged: together they do not hold each point once. Run them again");
        }
        Ok(whole)
    }

    pub fn write(&self, out: &OutputDir) -> Result<()> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        out.write_all(&[(Self::FILE_NAME, json.into_bytes()), (Self::TABLE_NAME, self.to_csv()?)])
    }

    fn to_csv(&self) -> Result<Vec<u8>> {
        let fields = |point: &Point| match serde_json::to_value(point) {
            Ok(Value::Object(fields)) => fields,
            _ => unreachable!("a struct becomes an object"),
        };
        let mut writer = csv::Writer::from_writer(Vec::new());
        let mut write = |mut cells: Vec<String>, varied: Vec<String>| {
            cells.splice(1..1, varied);
            writer.write_record(cells.into_iter().map(inert))
        };
        let keys = self.plan.grid.axes.iter().map(|axis| axis.key.clone()).collect();
        let float_loss = self.plan.float.then_some(0.0);
        let heldout_accuracy = self.points.iter().find_map(|point| point.heldout_accuracy);
        let columns =
            fields(&Point { heldout_accuracy, float_loss, float_deviation: float_loss, ..Point::default() });
        write(columns.keys().cloned().collect(), keys)?;
        for point in &self.points {
            let mut fields = fields(point);
            let cell = |column| match fields.remove(column) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(text)) => text,
                Some(number) => number.to_string(),
            };
            write(columns.keys().map(cell).collect(), self.plan.grid.values(point.point))?;
        }
        Ok(writer.into_inner()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_front_has_the_sound_points_that_nothing_beats() {
        let cases = [
            (Status::Ok, 2.0, 50.0, 10.0, true),
            (Status::Ok, 2.0, 50.0, 10.0, true),
            (Status::Ok, 2.1, 50.0, 10.0, false),
            (Status::Ok, 2.1, 40.0, 10.0, true),
            (Status::Ok, 2.2, 60.0, 11.0, true),
            (Status::Ok, 2.0, 50.0, 9.0, false),
            (Status::Diverged, 1.0, 1.0, 99.0, false),
        ];
        let points = cases.map(|(status, loss, area, speed, _)| Point {
            status,
            heldout_loss: Some(loss),
            area_um2: Some(area),
            tokens_per_second: Some(speed),
            ram_bits: Some(0),
            energy_nj_per_token: Some(1.0),
            ..Point::default()
        });
        let grid = Grid::new(&[], 1).unwrap();
        let [tapegrad_version, config, data_sha256] = Default::default();
        let plan = SweepPlan {
            tapegrad_version,
            config,
            chip: None,
            data_sha256,
            grid,
            cosim: false,
            synth: false,
            float: false,
        };
        let sweep = Sweep::new(plan, Shard::WHOLE, points.into());
        assert_eq!(Vec::from_iter(sweep.points.iter().map(|point| point.pareto)), cases.map(|case| case.4));
    }
}
