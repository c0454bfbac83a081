//! Turns a dump, the trained state that a driver read from a chip, into a checkpoint. The image is the folder that was
//! loaded into that chip. The tensors' addresses (their layouts) come from the image and nothing is compiled, so an
//! image from any release will do.

use std::path::Path;

use anyhow::{Context, Result};

use super::{
    manifest::{EXPECTED, ImageIdentity, StoredTensor, StoredTensors, TENSORS, read_json},
    records::Dump,
};
use crate::{checkpoint::Checkpoint, error::refuse, host::Layout};

/// The `engine` of a checkpoint that a real chip trained.
const ENGINE: &str = "chip";

pub struct Imported {
    pub checkpoint: Checkpoint,
    /// There is no comparison if the host's own examples led to other weights than the image's examples do.
    pub comparison: Option<Comparison>,
}

/// How a dump compares with the golden model's weights after the image's last step.
#[derive(Default)]
pub struct Comparison {
    pub values: usize,
    pub differences: usize,
    pub first_difference: Option<Difference>,
}

#[derive(Debug, serde::Serialize)]
pub struct Difference {
    pub tensor: String,
    /// The row and the column.
    pub index: [usize; 2],
    pub expected: f64,
    pub actual: f64,
}

pub fn import(dump_path: &Path, image: &Path) -> Result<Imported> {
    let identity = ImageIdentity::read(image)?;
    let stored_tensors: StoredTensors = read_json(&image.join(TENSORS))?;
    let mut checkpoint = Checkpoint { engine: ENGINE.into(), ..Checkpoint::read(&image.join(EXPECTED))? };
    let unusable = |error| Dump::unusable(dump_path, error);
    let dump = Dump::read(dump_path)?;
    if dump.image_id != identity.image_id {
        refuse!(
            "{} was made with another image than {}: give --image the one that the chip ran",
            dump_path.display(),
            image.display()
        );
    }
    let is_at_last_step = u64::from(dump.step) == identity.last_step;
    if !is_at_last_step && !dump.has_own_examples {
        refuse!(
            "the chip was dumped at step {}, and the image ends at step {}: train to the end, and dump again",
            dump.step,
            identity.last_step
        );
    }
    checkpoint.step = dump.step.into();

    let mut comparison = Comparison::default();
    let frozen = Checkpoint::unchanged_names(&checkpoint.config);
    for (name, tensor) in checkpoint.tensors.iter_mut().filter(|(name, _)| !frozen.contains(*name)) {
        let stored = stored_tensors.get(name).filter(|stored| is_plausible(&stored.layout, tensor.len()));
        let Some(StoredTensor { zero, unit, is_float, layout }) = stored else {
            refuse!("the image's {TENSORS} does not describe {name}: write it again with `tapegrad image`");
        };
        let mut values = tensor.to_vec();
        for (position, value) in values.iter_mut().enumerate() {
            let index = [position / layout.columns, position % layout.columns];
            let units = element(&dump, layout, index).with_context(|| format!("it lacks part of {name}"));
            let actual = number(units.map_err(unusable)?, *is_float, layout) * unit + zero;
            comparison.add(name, index, *value, actual);
            *value = actual;
        }
        *tensor = values.into_iter().collect();
    }
    if !checkpoint.is_finite() {
        refuse!(
            "some weights are no numbers: the image's {TENSORS} is damaged, or the chip was dumped before it was loaded. \
             Write it again with `tapegrad image`, or dump again"
        );
    }
    // A host's own examples may be the image's, as in a test. Otherwise a difference is no fault of the chip.
    let is_comparable = !dump.has_own_examples || (is_at_last_step && comparison.differences == 0);
    Ok(Imported { checkpoint, comparison: is_comparable.then_some(comparison) })
}

impl Comparison {
    fn add(&mut self, tensor: &str, index: [usize; 2], expected: f64, actual: f64) {
        self.values += 1;
        if actual != expected {
            self.differences += 1;
            self.first_difference.get_or_insert_with(|| Difference {
                tensor: tensor.into(),
                index,
                expected,
                actual,
            });
        }
    }
}

/// Whether a layout from a file has `length` elements, and sizes that a chip can have.
fn is_plausible(layout: &Layout, length: usize) -> bool {
    let Layout { rows, columns, planes, element_bytes, side, panel_bytes } = layout;
    let is_address = |number: &usize| u32::try_from(*number).is_ok();
    rows.checked_mul(*columns) == Some(length)
        && (1..=size_of::<i32>()).contains(&planes.len().saturating_mul(*element_bytes))
        && (1..=usize::from(u8::MAX)).contains(side)
        && planes.iter().chain([panel_bytes]).all(is_address)
}

/// The number that an element's bits stand for. A BF16 is the upper half of an `f32`.
fn number(bits: i32, is_float: bool, layout: &Layout) -> f64 {
    if !is_float {
        return bits.into();
    }
    let missing_bits = 8 * (size_of::<f32>() - layout.element_bytes);
    f32::from_bits((bits as u32) << missing_bits).into()
}

/// The bits of an element of a matrix, as a signed integer, or `None` if the dump lacks one of its bytes.
fn element(dump: &Dump, layout: &Layout, [row, column]: [usize; 2]) -> Option<i32> {
    let mut bytes = layout.addresses(row, column).map(|address| dump.byte(address));
    let top_byte = i32::from(bytes.next()?? as i8);
    bytes.try_fold(top_byte, |value, byte| Some(value << 8 | i32::from(byte?)))
}
