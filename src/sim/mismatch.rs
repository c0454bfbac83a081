//! The first difference between the chip and the golden model, the bit-exact software reference.

use std::fmt;

use serde::Serialize;

use crate::{graph::Tensor, host::value_of};

/// The moment of a run at which a value was seen.
#[derive(Clone, Debug, Serialize)]
pub struct Moment {
    /// The step's number, counted from zero.
    pub step: u64,
    /// The example's index in its batch. It is `None`, as is `op`, for a value that the host read back after a run.
    pub example: Option<usize>,
    pub op: Option<String>,
    /// The cycle, counted over the training steps alone.
    pub cycle: u64,
}

impl Moment {
    /// The moment at which the host reads the chip, after `step`.
    pub fn after(step: u64, cycle: u64) -> Self {
        Self { step, example: None, op: None, cycle }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Mismatch {
    #[serde(flatten)]
    pub place: Moment,
    pub tensor: String,
    /// The element's index, counted row after row.
    pub index: usize,
    pub row: usize,
    pub column: usize,
    /// The golden model's value, in units of the tensor's last bit. In block-scaled arithmetic it is the bits of an
    /// `f32`.
    pub expected: i64,
    /// The chip's value. It is `None` if the value is unknown (X) or was never stored.
    pub actual: Option<i64>,
    pub expected_value: f64,
    pub actual_value: Option<f64>,
    pub cause: String,
}

impl Mismatch {
    pub fn of_element(
        place: Moment,
        tensor: &Tensor,
        index: usize,
        expected: i32,
        actual: Option<i32>,
    ) -> Self {
        let cause = match (&place.op, actual) {
            (_, None) => "the value is unknown (X)",
            (Some(_), _) => "the chip stored another value",
            (None, _) => "the host read back another value",
        };
        Self {
            place,
            tensor: tensor.name.clone(),
            index,
            row: index / tensor.columns.end,
            column: index % tensor.columns.end,
            expected: expected.into(),
            actual: actual.map(i64::from),
            expected_value: value_of(tensor, expected),
            actual_value: actual.map(|units| value_of(tensor, units)),
            cause: cause.into(),
        }
    }

    pub fn of_saturations(place: Moment, expected: u64, actual: u64) -> Self {
        Self {
            place,
            tensor: "saturations".into(),
            index: 0,
            row: 0,
            column: 0,
            expected: expected as i64,
            actual: Some(actual as i64),
            expected_value: expected as f64,
            actual_value: Some(actual as f64),
            cause: "the chip counted another number of saturations".into(),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, tensor, row, column, expected, expected_value, cause, .. } = self;
        write!(formatter, "the RTL differs from the golden model: {cause}\n  step      {}", place.step)?;
        if let (Some(example), Some(op)) = (place.example, &place.op) {
            write!(formatter, ", example {example}\n  op        {op}")?;
        }
        write!(
            formatter,
            "\n  tensor    {tensor}[{row}, {column}]\n  expected  {expected} ({expected_value})"
        )?;
        if let (Some(actual), Some(value)) = (self.actual, self.actual_value) {
            write!(formatter, "\n  actual    {actual} ({value})")?;
        }
        write!(formatter, "\n  cycle     {}", place.cycle)
    }
}

impl std::error::Error for Mismatch {}
