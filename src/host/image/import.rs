//! From a dump to a checkpoint. It goes by the image's own layouts, so an image of any release will do.

use std::path::Path;

use anyhow::{Context, Result};

use super::{
    manifest::{EXPECTED, Layouts, Manifest, StoredTensor, TENSORS, read_json},
    records::Dump,
};
use crate::{
    checkpoint::Checkpoint,
    error::{Failure, refuse},
    files,
    host::Layout,
};

const MAX_DUMP_BYTES: u64 = 2 << 30;
/// A checkpoint's `engine`, if a real chip trained it.
const ENGINE: &str = "chip";

pub struct Imported {
    pub checkpoint: Checkpoint,
    /// The values compared, and those that are not the golden model's.
    pub values: usize,
    pub differences: usize,
    pub first_difference: Option<Difference>,
}

#[derive(Debug, serde::Serialize)]
pub struct Difference {
    pub tensor: String,
    /// Row and column.
    pub index: [usize; 2],
    pub expected: f64,
    pub actual: f64,
}

pub fn import(dump_path: &Path, image: &Path) -> Result<Imported> {
    let manifest = Manifest::read(image)?;
    let layouts: Layouts = read_json(&image.join(TENSORS))?;
    let mut checkpoint = Checkpoint { engine: ENGINE.into(), ..Checkpoint::read(&image.join(EXPECTED))? };
    let unusable = |error| Failure::Input(format!("cannot use the dump {}: {error:#}", dump_path.display()));
    let dump = Dump::parse(&files::read(dump_path, MAX_DUMP_BYTES, "dump")?).map_err(unusable)?;
    if dump.image_id != manifest.image_id {
        refuse!(
            "{} was made with another image than {}: give --image the one that the chip ran",
            dump_path.display(),
            image.display()
        );
    }
    if u64::from(dump.step) != manifest.last_step {
        refuse!(
            "the chip was dumped at step {}, and the image ends at step {}: train to the end, and dump again",
            dump.step,
            manifest.last_step
        );
    }

    let (mut values, mut differences, mut first_difference) = (0, 0, None);
    let frozen = checkpoint.config.frozen_names();
    for (name, tensor) in checkpoint.tensors.iter_mut().filter(|(name, _)| !frozen.contains(*name)) {
        let stored = layouts.get(name).filter(|stored| describes(&stored.layout, tensor.len()));
        let Some(StoredTensor { zero, unit, layout }) = stored else {
            refuse!("the image's {TENSORS} does not describe {name}: write it again with `tapegrad image`");
        };
        let mut dumped = tensor.to_vec();
        for (position, value) in dumped.iter_mut().enumerate() {
            let index = [position / layout.columns, position % layout.columns];
            let units = element(&dump, layout, index).with_context(|| format!("it lacks part of {name}"));
            let (expected, actual) = (*value, f64::from(units.map_err(unusable)?) * unit + zero);
            if actual != expected {
                differences += 1;
                first_difference.get_or_insert_with(|| Difference {
                    tensor: name.clone(),
                    index,
                    expected,
                    actual,
                });
            }
            *value = actual;
        }
        values += tensor.len();
        *tensor = dumped.into_iter().collect();
    }
    if !checkpoint.is_finite() {
        refuse!("the image's {TENSORS} is damaged: write it again with `tapegrad image`");
    }
    Ok(Imported { checkpoint, values, differences, first_difference })
}

/// Whether a layout from a file is one of `length` elements, with sizes that a chip can have.
fn describes(layout: &Layout, length: usize) -> bool {
    let Layout { rows, columns, planes, element_bytes, side, panel_bytes } = layout;
    let is_address = |number: &usize| u32::try_from(*number).is_ok();
    rows.checked_mul(*columns) == Some(length)
        && (1..=4).contains(&planes.len().saturating_mul(*element_bytes))
        && (1..=usize::from(u8::MAX)).contains(side)
        && planes.iter().chain([panel_bytes]).all(is_address)
}

fn element(dump: &Dump, layout: &Layout, [row, column]: [usize; 2]) -> Option<i32> {
    let mut bytes = layout.addresses(row, column).map(|address| dump.byte(address));
    let top = i32::from(bytes.next()?? as i8);
    bytes.try_fold(top, |value, byte| Some(value << 8 | i32::from(byte?)))
}
