//! Verilator's line coverage, summed by file.

use std::collections::BTreeMap;

use serde::Serialize;

/// The line coverage of one file, over all of its instances. A point is a block, a branch or a table's entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Coverage {
    pub reached: usize,
    pub points: usize,
}

/// Reads `coverage.dat`. A point is a line `C 'FIELDS' COUNT`, and each field is 0x01, a key, 0x02, a value.
pub(super) fn by_file(data: &str) -> BTreeMap<String, Coverage> {
    let mut points: BTreeMap<[&str; 4], bool> = BTreeMap::new();
    for (fields, count) in data.lines().filter_map(|line| line.strip_prefix("C '")?.rsplit_once("' ")) {
        let field = |key| fields.split('\x01').find_map(|field| field.strip_prefix(key)).unwrap_or_default();
        // A point is identified by its file, line, column and kind. Leaving out the instance merges all instances.
        *points.entry(["f\x02", "l\x02", "n\x02", "o\x02"].map(field)).or_default() |= count != "0";
    }
    let mut files: BTreeMap<String, Coverage> = BTreeMap::new();
    for ([path, ..], is_reached) in points {
        if let Some(name) = path.strip_prefix("rtl/") {
            let coverage = files.entry(name.into()).or_default();
            coverage.points += 1;
            coverage.reached += usize::from(is_reached);
        }
    }
    files
}
