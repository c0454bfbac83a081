//! What a builder needs to know besides the model: the arithmetic, and how weights are updated.
//!
//! A *builder* assembles a training step from *ops*, which are layers, each made of *nodes*, which each compute one
//! matrix. A *class* says what a tensor holds, such as activations or gradients.

use std::collections::BTreeMap;

use crate::numerics::{Format, Rounding, Tables, mx::Element};

use super::Class;

/// The arithmetic that a graph is built for. Most ops add the same nodes in both.
#[derive(Clone, Debug)]
pub enum Arithmetic {
    Fixed(Box<FixedPoint>),
    /// Block-scaled arithmetic, whose matrix products read blocks of this element. It has nothing else to set.
    Mx(Element),
}

impl Arithmetic {
    /// The settings of fixed point, for code that runs only in that arithmetic.
    pub fn fixed(&self) -> &FixedPoint {
        match self {
            Self::Fixed(fixed) => fixed,
            Self::Mx(_) => unreachable!("block-scaled arithmetic has no fixed-point formats"),
        }
    }

    /// The blocks' element, or `None` in fixed point.
    pub fn element(&self) -> Option<Element> {
        match self {
            Self::Fixed(_) => None,
            Self::Mx(element) => Some(*element),
        }
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self, Self::Fixed(_))
    }

    /// How a node that writes a tensor of `class` rounds, unless its op chooses otherwise.
    pub fn rounding(&self, class: Class) -> Rounding {
        let Self::Fixed(fixed) = self else { return Rounding::Nearest };
        match class {
            Class::Activations | Class::Weights => Rounding::Nearest,
            Class::Gradients | Class::WeightGradients => fixed.gradient_rounding,
            Class::MasterWeights | Class::Momentum | Class::Variance => fixed.update_rounding,
        }
    }
}

/// The fixed-point formats and roundings of a graph. Ops get every width from here, through the builder.
#[derive(Clone, Debug)]
pub struct FixedPoint {
    /// The format of each class. Every class must be present.
    pub class_formats: BTreeMap<Class, Format>,
    /// Formats that replace that of the class. A key is a tensor's name or its [kind](super::kind_of).
    pub tensor_formats: BTreeMap<String, Format>,
    /// The width of a multiplier's operands.
    pub operand_bits: u32,
    /// The width of the widest stored value. A tensor that is added but never multiplied may be this wide.
    pub word_bits: u32,
    /// How master weights and the optimizer's state are rounded.
    pub update_rounding: Rounding,
    /// How the gradients of activations and of weights are rounded.
    pub gradient_rounding: Rounding,
    /// The lookup tables for `operand_bits`.
    pub tables: Tables,
}

impl FixedPoint {
    pub fn format(&self, class: Class) -> Format {
        self.class_formats[&class]
    }

    /// The rounding for results whose mean matters more than each one does. It is stochastic only if another
    /// rounding already is, so that it never makes a chip need a noise generator.
    pub fn unbiased_rounding(&self) -> Rounding {
        let has_noise = [self.update_rounding, self.gradient_rounding].contains(&Rounding::Stochastic);
        if has_noise { Rounding::Stochastic } else { Rounding::Nearest }
    }

    /// Whether `count` different ids are more than an operand can tell apart.
    pub fn needs_wide_ids(&self, count: usize) -> bool {
        count > 1 << self.operand_bits
    }
}

/// The parts of a training recipe that decide which nodes a step has. The learning rate and its schedule
/// are not among them: they arrive with each example, as [`Rates`](super::Rates).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Training {
    pub rule: UpdateRule,
    /// The number of examples in a step.
    pub batch: usize,
    pub gradient_total: GradientTotal,
    /// The largest norm of a step's gradient. Plain SGD stores no gradient, and so cannot clip.
    pub clip: Option<f64>,
    /// The share of each matrix that weight decay takes in one step, at the peak of the learning rate's schedule.
    /// Only fixed point builds this number into its nodes.
    pub peak_decay: Option<f64>,
}

/// The optimizer, with its constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UpdateRule {
    Sgd,
    Momentum { beta: f64 },
    Adam { beta1: f64, beta2: f64 },
}

/// How the gradients of a step's targets are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GradientTotal {
    Sum,
    Mean,
}

impl Training {
    /// A mean is stored as if it were a sum over this many targets in each example, so that formats
    /// which suit a sum also suit a mean.
    pub const TYPICAL_TARGETS: usize = 16;

    /// Whether the backward pass updates a master weight that a later example or weight decay must still
    /// read as it was. The step then reads a copy that it makes at its start.
    pub fn changes_weights_while_read(&self) -> bool {
        self.rule == UpdateRule::Sgd && (self.batch > 1 || self.peak_decay.is_some())
    }

    /// The factor by which momentum and Adam store a gradient larger than it is.
    pub fn gradient_scale(&self) -> f64 {
        match self.gradient_total {
            GradientTotal::Sum => 1.0,
            GradientTotal::Mean => (Self::TYPICAL_TARGETS * self.batch) as f64,
        }
    }
}
