//! The `[numerics]` table: a block-scaled (MX) format, or in fixed point a width for each class of tensor, with or
//! without its binary point.
//!
//! A *point* is a format's binary point. An automatic point is chosen by the *rehearsal*, which trains in software
//! before a run to see how large each tensor gets. An *operand* is a multiplier's input. A tensor's *kind* is its
//! name without layer and head numbers.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{
    declare::{choices, table},
    value::Setting,
};
use crate::{
    graph::{Class, kind_of},
    numerics::{Format, MIN_OPERAND_BITS, MIN_WORD_BITS, Rounding, mx::Element},
};

choices! {
    NumberFormat { Fixed, MxInt8, MxFp8, MxFp4 }
}

impl fmt::Display for NumberFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

table!(Numerics {
    /// Fixed point, which the other keys describe, or a block-scaled format, which leaves them at their defaults.
    format: NumberFormat = NumberFormat::Fixed,
    /// One width for every operand. [`Numerics::apply_bits`] sets the classes' keys from it.
    bits: Option<u32> = None,
    master_weights: Precision = Precision::width(16),
    weights: Precision = Precision::width(16),
    activations: Precision = Precision::width(16),
    gradients: Precision = Precision::width(16),
    /// The weights' gradients, summed over a step. Only momentum and Adam store them.
    weight_gradients: Precision = Precision::width(24),
    /// The decayed sum of weight gradients.
    momentum: Precision = Precision::width(24),
    /// Adam's decayed sum of the squares of weight gradients.
    variance: Precision = Precision::width(32),
    /// The integer bits that an automatic point keeps above what the rehearsal needed. Left out, it depends on
    /// the tensor's width and role.
    headroom: Option<u32> = None,
    update_rounding: Rounding = Rounding::Stochastic,
    gradient_rounding: Rounding = Rounding::Nearest,
    /// Whether widths under 8 bits get multipliers that are just as narrow, in each row of the chip's array of
    /// multipliers but the first.
    narrow_multipliers: bool = false,
    /// The formats of single tensors, or of one kind of tensor in every layer.
    tensors: BTreeMap<String, Format> = BTreeMap::new(),
});

/// A format, or a bare width whose binary points are automatic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "toml::Value", try_from = "toml::Value")]
pub struct Precision {
    pub bits: u32,
    /// The bits after the binary point, or `None` for a bare width.
    pub fraction: Option<i32>,
}

impl Precision {
    pub const fn width(bits: u32) -> Self {
        Self { bits, fraction: None }
    }

    pub fn is_bare(&self) -> bool {
        self.fraction.is_none()
    }

    pub fn format(self) -> Option<Format> {
        self.fraction.map(|fraction| Format { bits: self.bits, fraction })
    }
}

impl From<Format> for Precision {
    fn from(format: Format) -> Self {
        Self { bits: format.bits, fraction: Some(format.fraction) }
    }
}

impl From<Precision> for toml::Value {
    fn from(precision: Precision) -> Self {
        precision.format().map_or(precision.bits.into(), |format| format.to_string().into())
    }
}

impl TryFrom<toml::Value> for Precision {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let Ok(bits) = u32::read(&value) else {
            return Format::read(&value)
                .map(Self::from)
                .map_err(|cause| cause + "; or a bare width, such as 16");
        };
        match (Format::MIN_BITS..=Format::MAX_BITS).contains(&bits) {
            true => Ok(Self::width(bits)),
            false => Err(format!("a width must be from {} to {} bits", Format::MIN_BITS, Format::MAX_BITS)),
        }
    }
}

impl Setting for Precision {
    fn read(value: &toml::Value) -> Result<Self, String> {
        Self::try_from(value.clone())
    }
}

impl Numerics {
    /// The table that has this `format`, and no other key.
    pub fn of(format: NumberFormat) -> Self {
        Self { format, ..Self::default() }
    }

    pub fn is_fixed(&self) -> bool {
        self.format == NumberFormat::Fixed
    }

    /// The element of a block-scaled format, or `None` in fixed point.
    pub fn element(&self) -> Option<Element> {
        match self.format {
            NumberFormat::Fixed => None,
            NumberFormat::MxInt8 => Some(Element::Int8),
            NumberFormat::MxFp8 => Some(Element::Fp8),
            NumberFormat::MxFp4 => Some(Element::Fp4),
        }
    }

    /// Sets the widths and roundings from `bits`, if it is given. `tensors` and `headroom` still apply.
    pub(super) fn apply_bits(&mut self) {
        let Some(bits) = self.bits else { return };
        let defaults = Self::default();
        let operand = Precision::width(bits);
        *self = Self {
            format: NumberFormat::Fixed,
            bits: self.bits,
            master_weights: Precision::width(bits.max(MIN_WORD_BITS)),
            weights: operand,
            activations: operand,
            gradients: operand,
            weight_gradients: Precision::width(defaults.weight_gradients.bits),
            momentum: Precision::width(defaults.momentum.bits),
            variance: Precision::width(defaults.variance.bits),
            update_rounding: Rounding::Stochastic,
            gradient_rounding: Rounding::Stochastic,
            narrow_multipliers: bits < MIN_OPERAND_BITS,
            headroom: self.headroom,
            tensors: std::mem::take(&mut self.tensors),
        };
    }

    pub fn precision(&self, class: Class) -> Precision {
        match class {
            Class::MasterWeights => self.master_weights,
            Class::Weights => self.weights,
            Class::Activations => self.activations,
            Class::Gradients => self.gradients,
            Class::WeightGradients => self.weight_gradients,
            Class::Momentum => self.momentum,
            Class::Variance => self.variance,
        }
    }

    /// The format of a class. A bare width gets a point that suits a small model's first steps. That is enough
    /// to generate, test and estimate a chip, since the hardware does not depend on the points.
    pub fn format(&self, class: Class) -> Format {
        let Precision { bits, fraction } = self.precision(class);
        let half = bits as i32 / 2;
        let integer = match class {
            Class::MasterWeights => self.format(Class::Weights).integer(),
            Class::Weights => self.master_weights.format().map_or((half / 2).min(4), Format::integer),
            Class::Activations => (half + 1).min(6),
            Class::Gradients => (half - 1).min(6),
            Class::WeightGradients => (half - 1).min(11),
            Class::Momentum => (half + 1).min(13),
            Class::Variance => (half + 4).min(20),
        };
        Format { bits, fraction: fraction.unwrap_or(bits as i32 - integer) }
    }

    /// The format that `tensors` gives the tensor or its kind, or else the format of its `class`.
    pub fn format_of(&self, name: &str, class: Class) -> Format {
        let given = self.tensors.get(name).or_else(|| self.tensors.get(&kind_of(name)));
        given.copied().unwrap_or(self.format(class))
    }

    /// A copy with no bare width left. `points`, which are formats by tensor name, are added to `tensors`.
    pub fn with_points(&self, points: impl IntoIterator<Item = (String, Format)>) -> Self {
        let stated = |class| Precision::from(self.format(class));
        Self {
            bits: None,
            master_weights: stated(Class::MasterWeights),
            weights: stated(Class::Weights),
            activations: stated(Class::Activations),
            gradients: stated(Class::Gradients),
            weight_gradients: stated(Class::WeightGradients),
            momentum: stated(Class::Momentum),
            variance: stated(Class::Variance),
            tensors: self.tensors.clone().into_iter().chain(points).collect(),
            ..*self
        }
    }

    /// Whether the chip needs the noise of stochastic rounding.
    pub fn has_noise(&self) -> bool {
        [self.update_rounding, self.gradient_rounding].contains(&Rounding::Stochastic)
    }

    /// The width of the multipliers' operands.
    pub fn operand_bits(&self) -> u32 {
        self.factor_bits().max(MIN_OPERAND_BITS)
    }

    /// The widest factor of a matrix product.
    pub fn factor_bits(&self) -> u32 {
        self.weights.bits.max(self.activations.bits).max(self.gradients.bits)
    }

    /// The width of the widest stored value, with or without an optimizer's state.
    pub fn word_bits(&self, with_optimizer_state: bool) -> u32 {
        let state = self.weight_gradients.bits.max(self.momentum.bits).max(self.variance.bits);
        let plain = self.master_weights.bits.max(self.operand_bits()).max(MIN_WORD_BITS);
        if with_optimizer_state { plain.max(state) } else { plain }
    }
}
