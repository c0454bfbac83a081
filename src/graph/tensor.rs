//! Tensors: named matrices, each with an encoding, a role and a purpose.
//!
//! A *node* computes one tensor in three nested loops: row, column and depth. A *master* weight is the precise copy
//! that updates are added to, and its *multiplied copy* is what the forward and backward passes read. The *host* is
//! the computer that drives the chip.

use super::{Axis, Causal, Class, Init, Input, Operand, Pattern, Span};
use crate::numerics::{Encoding, Format, mx::Storage};

/// A tensor of a [`Builder`](super::Builder), which is a matrix. The methods here make an [`Operand`] of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId(pub(crate) usize);

impl TensorId {
    /// Reads the element whose row and column are the indices of these two loops.
    pub fn at(self, row: Axis, column: Axis) -> Operand {
        Operand { tensor: self, row: Some(row), column: Some(column), shift: 0 }
    }

    /// Reads the element with the same row and column as the result.
    pub fn each(self) -> Operand {
        self.at(Axis::Row, Axis::Column)
    }

    /// Reads the element of a vector at the index of this loop.
    pub fn along(self, axis: Axis) -> Operand {
        Operand { tensor: self, row: None, column: Some(axis), shift: 0 }
    }

    /// Reads the only element of a tensor of one row and one column.
    pub fn scalar(self) -> Operand {
        Operand { tensor: self, row: None, column: None, shift: 0 }
    }
}

/// A tensor's rows and columns.
pub type Shape = (Span, Span);

/// A matrix. A vector is a matrix of one row.
///
/// In fixed point an element is a whole number of its format's unit, and that number is called its `units`.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// A checkpoint stores a persistent tensor under this name.
    pub(crate) name: String,
    pub(crate) rows: Span,
    pub(crate) columns: Span,
    pub(crate) encoding: Encoding,
    pub(crate) role: Role,
    pub(crate) purpose: Purpose,
    /// The [kind](super::kind_of) that it shares with the same tensor of other layers and heads. A format can
    /// be given for a kind. It is `None` for a tensor whose format its op derives from other formats.
    pub(crate) kind: Option<String>,
    pub(crate) class: Class,
    /// The causal mask of the node that writes the tensor, if that mask leaves some elements unwritten.
    pub(crate) causal: Option<Causal>,
    /// The real value of an element of zero units.
    ///
    /// This is 0 except in a master weight that is finer than its multiplied copy. Such a master is stored
    /// with half of the copy's unit added, so that dropping its low bits rounds it to nearest.
    pub(crate) zero: f64,
}

/// Where a tensor's values come from, and how long they must be kept. The compiler places tensors by this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A master weight.
    Parameter(Init),
    /// A weight that does not learn, in the format in which it is multiplied. The host loads it, and never
    /// reads it back.
    Frozen,
    /// The optimizer's state, which starts at zero.
    OptimizerState,
    /// Lasts for one step: a weight's multiplied copy, or a weight's gradient.
    Step,
    /// Lasts for one example, or for a part of the optimizer's work at the end of a step.
    Temporary,
    /// A temporary of queries by keys. The compiler may compute it again instead of keeping it.
    Scores,
    /// The host supplies it with each example.
    Input(Input),
    Constant(f64),
    Pattern(Pattern),
}

impl Role {
    /// Whether the tensor lasts from step to step, and changes.
    pub fn is_persistent(self) -> bool {
        matches!(self, Self::Parameter(_) | Self::OptimizerState)
    }
}

/// What a tensor is for in its model, as far as that bears on the choice of its binary point.
///
/// A gradient, and the optimizer's state, have the purpose of the tensor that they belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    General,
    /// The input of the loss's softmax, where the few largest values of a row matter most.
    Logits,
    /// The sum to which each layer adds its result, and which therefore grows with the model's depth.
    Residual,
    /// A weight with a row for each token or position: an embedding or the output head.
    Vocabulary,
}

impl Tensor {
    /// The format of a tensor in fixed point.
    pub(crate) fn format(&self) -> Format {
        match self.encoding {
            Encoding::Fixed(format) => format,
            Encoding::Mx(_) => unreachable!("{} is not in fixed point", self.name),
        }
    }

    /// The storage of a tensor in block-scaled arithmetic.
    pub(crate) fn storage(&self) -> Storage {
        match self.encoding {
            Encoding::Mx(storage) => storage,
            Encoding::Fixed(_) => unreachable!("{} is in fixed point", self.name),
        }
    }

    /// The number of its elements, for an example that fills the context.
    pub(crate) fn len(&self) -> usize {
        self.rows.end * self.columns.end
    }

    /// The class whose format is replaced when this tensor is given a format by name or by kind. For a master
    /// weight that is [`Class::Weights`], since the given format is that of the weight as multiplied.
    pub(crate) fn keyed_class(&self) -> Class {
        if self.class == Class::MasterWeights { Class::Weights } else { self.class }
    }

    /// The mask that a node needs if it reads this tensor as `operand`, so as to skip the elements that were
    /// never written.
    pub(crate) fn mask_for(&self, operand: Operand) -> Option<Causal> {
        let Causal { key, query } = self.causal?;
        let loop_of = |side| if side == Axis::Row { operand.row } else { operand.column };
        Some(Causal { key: loop_of(key)?, query: loop_of(query)? })
    }

    /// The real values of a constant or a pattern, row after row. `None` for any other tensor.
    pub(crate) fn constants(&self) -> Option<Vec<f64>> {
        let columns = self.columns.end;
        match self.role {
            Role::Constant(value) => Some(vec![value]),
            Role::Pattern(pattern) => {
                Some((0..self.len()).map(|index| pattern.value(index / columns, index % columns)).collect())
            }
            _ => None,
        }
    }

    /// [`Tensor::constants`], in units.
    pub(crate) fn constant_units(&self) -> Option<Vec<i32>> {
        Some(self.constants()?.into_iter().map(|value| self.quantize(value)).collect())
    }

    /// The units that come nearest to a real value.
    pub(crate) fn quantize(&self, value: f64) -> i32 {
        self.format().quantize(value - self.zero)
    }

    /// The stored value that comes nearest to a real one, in either arithmetic. The tensor must not be in blocks.
    pub(crate) fn rounded(&self, value: f64) -> f64 {
        match self.encoding {
            Encoding::Fixed(_) => self.value(self.quantize(value)),
            Encoding::Mx(storage) => storage.round(value).into(),
        }
    }

    /// The real value of an element.
    pub(crate) fn value(&self, units: i32) -> f64 {
        self.format().value(units) + self.zero
    }
}
