//! The real values of a tensor, as floating-point numbers that belong to neither arithmetic.
//!
//! A pretrained model has gigabytes of them, so they may be *deferred*: read from their file, or worked out, a
//! *chunk* at a time whenever they are needed.

use std::{
    borrow::Cow,
    fmt,
    ops::Range,
    panic::RefUnwindSafe,
    sync::{Arc, OnceLock},
};

/// About how many values a chunk has. Its 4 MB are little beside a model, and make the cost of starting a read
/// negligible.
const CHUNK_LENGTH: usize = 1 << 20;

/// A tensor's values, row after row. Clones share one allocation.
#[derive(Clone, Debug)]
pub enum Values {
    Single(Arc<Vec<f32>>),
    Double(Arc<Vec<f64>>),
    Deferred(Deferred),
}

#[derive(Clone)]
pub struct Deferred {
    length: usize,
    /// How many values to read at once.
    chunk_length: usize,
    read: Arc<dyn Fn(Range<usize>) -> Vec<f32> + Send + Sync + RefUnwindSafe>,
    /// [`Values::peak`], once it has been found.
    peak: Arc<OnceLock<f32>>,
}

impl Values {
    /// So many values, of which `read` gives any range, and always the same finite numbers.
    pub fn deferred(
        length: usize,
        read: impl Fn(Range<usize>) -> Vec<f32> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self::deferred_in_chunks(length, CHUNK_LENGTH, read)
    }

    fn deferred_in_chunks(
        length: usize,
        chunk_length: usize,
        read: impl Fn(Range<usize>) -> Vec<f32> + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self::Deferred(Deferred { length, chunk_length, read: Arc::new(read), peak: Arc::default() })
    }

    fn chunk_length(&self) -> usize {
        if let Self::Deferred(values) = self { values.chunk_length } else { CHUNK_LENGTH }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Single(values) => values.len(),
            Self::Double(values) => values.len(),
            Self::Deferred(values) => values.length,
        }
    }

    /// One value. Each call may read a file, so a loop should use [`Self::iter`] or [`Self::chunks`].
    #[inline]
    pub fn get(&self, index: usize) -> f64 {
        match self {
            Self::Single(values) => values[index].into(),
            Self::Double(values) => values[index],
            Self::Deferred(_) => self.read(index..index + 1)[0].into(),
        }
    }

    /// The values in `range`, each rounded to an `f32`. Several threads may read at once.
    pub fn read(&self, range: Range<usize>) -> Cow<'_, [f32]> {
        match self {
            Self::Single(values) => values[range].into(),
            Self::Double(values) => values[range].iter().map(|&value| value as f32).collect(),
            Self::Deferred(values) => {
                assert!(range.end <= values.length, "{range:?} is beyond {} values", values.length);
                (values.read)(range).into()
            }
        }
    }

    /// All values in order, each rounded to an `f32`, in the [chunks](Self::chunk_ranges).
    pub fn chunks(&self, multiple: usize) -> impl Iterator<Item = Cow<'_, [f32]>> {
        self.chunk_ranges(multiple).map(|range| self.read(range))
    }

    /// The indices of the chunks. The length of every chunk but the last is a multiple of `multiple`, so that a caller
    /// can ask for whole rows.
    pub fn chunk_ranges(&self, multiple: usize) -> impl Iterator<Item = Range<usize>> {
        let length = self.chunk_length().next_multiple_of(multiple);
        (0..self.len()).step_by(length).map(move |start| start..self.len().min(start + length))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        // Deferred values are read ahead into `chunk`, whose first value has the index `start`.
        let mut chunk = Vec::new();
        let mut start = 0;
        (0..self.len()).map(move |index| {
            let Self::Deferred(values) = self else { return self.get(index) };
            if index >= start + chunk.len() {
                start = index;
                chunk = (values.read)(index..values.length.min(index + values.chunk_length));
            }
            chunk[index - start].into()
        })
    }

    /// Gives `visit` the exact values of each row in turn. It is several times as fast as [`Self::iter`].
    pub fn for_each_row(&self, columns: usize, mut visit: impl FnMut(&[f64])) {
        if let Self::Double(values) = self {
            return values.chunks(columns).for_each(visit);
        }
        let mut doubles = Vec::with_capacity(columns);
        for chunk in self.chunks(columns) {
            for row in chunk.chunks(columns) {
                doubles.clear();
                doubles.extend(row.iter().copied().map(f64::from));
                visit(&doubles);
            }
        }
    }

    pub fn to_vec(&self) -> Vec<f64> {
        self.iter().collect()
    }

    /// The values at `indices`, in that order, in memory and at the same precision.
    pub fn picked(&self, indices: impl Iterator<Item = usize>) -> Self {
        if let Self::Double(values) = self {
            return indices.map(|index| values[index]).collect();
        }
        let values = self.read(0..self.len());
        Vec::from_iter(indices.map(|index| values[index])).into()
    }

    /// The values in `range`. Deferred ones stay deferred.
    pub fn part(&self, range: Range<usize>) -> Self {
        match self.clone() {
            whole if range == (0..self.len()) => whole,
            whole @ Self::Deferred(_) => {
                Self::deferred_in_chunks(range.len(), self.chunk_length(), move |wanted| {
                    whole.read(range.start + wanted.start..range.start + wanted.end).into()
                })
            }
            whole => whole.picked(range),
        }
    }

    /// The values of each of `parts` in turn. They are deferred if any part is, unless that would round another.
    pub fn joined(parts: Vec<Self>) -> Self {
        let has_deferred = parts.iter().any(|part| matches!(part, Self::Deferred(_)));
        if !has_deferred || !parts.iter().all(Self::fits_single) {
            return parts.iter().flat_map(Self::iter).collect();
        }
        let chunk_length = parts.iter().map(Self::chunk_length).fold(CHUNK_LENGTH, usize::max);
        Self::deferred_in_chunks(parts.iter().map(Self::len).sum(), chunk_length, move |wanted| {
            let mut values = Vec::with_capacity(wanted.len());
            let mut start = 0;
            for part in &parts {
                let within_part = |index: usize| index.saturating_sub(start).min(part.len());
                let range = within_part(wanted.start)..within_part(wanted.end);
                if !range.is_empty() {
                    values.extend_from_slice(&part.read(range));
                }
                start += part.len();
            }
            values
        })
    }

    /// The transpose of a matrix with this many rows. Deferred values stay deferred. Each read of them reads the whole
    /// matrix, so they are one chunk.
    pub fn transposed(&self, rows: usize) -> Self {
        let columns = self.len() / rows;
        match self.clone() {
            matrix @ Self::Deferred(_) => Self::deferred_in_chunks(self.len(), self.len(), move |wanted| {
                let wanted_columns = wanted.start / rows..wanted.end.div_ceil(rows);
                let mut values = columns_of(&matrix.read(0..matrix.len()), rows, wanted_columns);
                values.drain(..wanted.start % rows);
                values.truncate(wanted.len());
                values
            }),
            Self::Single(values) => columns_of(&values, rows, 0..columns).into(),
            Self::Double(values) => Self::Double(columns_of(&values, rows, 0..columns).into()),
        }
    }

    /// What `change` makes of each index and value. Deferred values stay deferred.
    pub fn changed(
        &self,
        change: impl Fn(usize, f64) -> f32 + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        match self.clone() {
            old @ Self::Deferred(_) => {
                Self::deferred_in_chunks(self.len(), self.chunk_length(), move |wanted| {
                    let values = old.read(wanted.clone());
                    wanted.zip(&*values).map(|(index, &value)| change(index, value.into())).collect()
                })
            }
            old => Vec::from_iter(old.iter().enumerate().map(|(index, value)| change(index, value))).into(),
        }
    }

    /// The largest magnitude.
    pub fn peak(&self) -> f64 {
        // The bits of finite magnitudes are in the same order as the magnitudes, and the compiler vectorises integers.
        let bits_of_peak =
            |chunk: Cow<[f32]>| chunk.iter().map(|value| value.abs().to_bits() as i32).fold(0, i32::max);
        let find = || f32::from_bits(self.chunks(1).map(bits_of_peak).fold(0, i32::max) as u32);
        match self {
            Self::Deferred(values) => (*values.peak.get_or_init(find)).into(),
            _ => self.iter().fold(0.0, |peak, value| if value.abs() > peak { value.abs() } else { peak }),
        }
    }

    /// Whether an `f32` holds every value exactly.
    pub fn fits_single(&self) -> bool {
        let Self::Double(values) = self else { return true };
        values.iter().all(|&value| f64::from(value as f32) == value)
    }

    /// Whether no value is NaN or infinite. Deferred values are known to be finite, and are not read.
    pub fn is_finite(&self) -> bool {
        match self {
            // A loop that never ends early is vectorised.
            Self::Single(values) => {
                values.iter().fold(true, |are_finite, value| are_finite & value.is_finite())
            }
            Self::Double(values) => values.iter().all(|value| value.is_finite()),
            Self::Deferred(_) => true,
        }
    }
}

/// Some columns of a matrix with this many rows, one column after another.
fn columns_of<T: Copy + Default>(matrix: &[T], rows: usize, wanted: Range<usize>) -> Vec<T> {
    /// So many rows are copied together, so that a cache line of the result is written at once.
    const ROWS_AT_ONCE: usize = 16;
    let columns = matrix.len() / rows;
    let mut result = vec![T::default(); wanted.len() * rows];
    for (index, band) in matrix.chunks(ROWS_AT_ONCE * columns).enumerate() {
        let band_rows = band.len() / columns;
        for (column, result) in wanted.clone().zip(result.chunks_mut(rows)) {
            for (row, value) in result[index * ROWS_AT_ONCE..][..band_rows].iter_mut().enumerate() {
                *value = band[row * columns + column];
            }
        }
    }
    result
}

impl fmt::Debug for Deferred {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} values", self.length)
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl From<Vec<f32>> for Values {
    fn from(values: Vec<f32>) -> Self {
        Self::Single(values.into())
    }
}

impl FromIterator<f64> for Values {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self::Double(Vec::from_iter(values).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deferred_values_read_as_those_in_memory_do_across_chunks() {
        const ROWS: usize = 1031;
        const COLUMNS: usize = 1033;
        let counted = |range: Range<usize>| Vec::from_iter(range.map(|index| index as f32));
        let deferred = Values::deferred(ROWS * COLUMNS, counted);
        let in_memory = Values::from(counted(0..ROWS * COLUMNS));
        let chunks = Vec::from_iter(deferred.chunks(COLUMNS));
        assert!(chunks.len() > 1 && chunks[0].len().is_multiple_of(COLUMNS));
        assert!(Values::from(chunks.concat()) == in_memory && deferred == in_memory);

        let view = |values: &Values| {
            let part = values.transposed(ROWS).part(5..ROWS * COLUMNS - 7);
            let changed = part.changed(|index, value| (value - index as f64) as f32);
            Values::joined(vec![changed, vec![0.5; 3].into(), values.part(0..COLUMNS)])
        };
        assert!(matches!(view(&deferred), Values::Deferred(_)));
        assert_eq!(deferred.transposed(ROWS).changed(|_, value| value as f32).chunks(1).count(), 1);
        assert!(view(&deferred) == view(&in_memory));
        assert_eq!(view(&deferred).get(0), 5.0 * COLUMNS as f64);
        assert_eq!(deferred.changed(|_, value| -value as f32).peak(), (ROWS * COLUMNS - 1) as f64);
    }
}
