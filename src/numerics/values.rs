//! The real values of a tensor, as floating-point numbers that belong to no fixed-point format.

use std::sync::Arc;

/// A tensor's values, row after row. Clones share one allocation, since a pretrained model has hundreds of
/// megabytes.
#[derive(Clone, Debug)]
pub enum Values {
    Single(Arc<Vec<f32>>),
    Double(Arc<Vec<f64>>),
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::Single(values) => values.len(),
            Self::Double(values) => values.len(),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> f64 {
        match self {
            Self::Single(values) => values[index].into(),
            Self::Double(values) => values[index],
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn to_vec(&self) -> Vec<f64> {
        self.iter().collect()
    }

    /// The values at `indices`, in that order and at the same precision.
    pub fn picked(&self, indices: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Single(values) => Vec::from_iter(indices.map(|index| values[index])).into(),
            Self::Double(values) => indices.map(|index| values[index]).collect(),
        }
    }

    /// The transpose of a matrix with this many rows.
    pub fn transposed(&self, rows: usize) -> Self {
        let columns = self.len() / rows;
        self.picked((0..columns).flat_map(|column| (0..rows).map(move |row| row * columns + column)))
    }

    /// The largest magnitude.
    pub fn peak(&self) -> f64 {
        self.iter().fold(0.0, |peak, value| if value.abs() > peak { value.abs() } else { peak })
    }

    /// Whether an `f32` holds every value exactly.
    pub fn fits_single(&self) -> bool {
        matches!(self, Self::Single(_)) || self.iter().all(|value| f64::from(value as f32) == value)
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
