//! Tensors: named matrices with a format and a role.

use super::{Axis, Input, Operand, Pattern, Span};
use crate::{
    config::{Class, Init},
    numerics::Format,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId(pub usize);

impl TensorId {
    /// The element whose row and column follow these two loops.
    pub fn at(self, row: Axis, column: Axis) -> Operand {
        Operand { tensor: self, row: Some(row), column: Some(column) }
    }

    /// The element with the result's own coordinates.
    pub fn each(self) -> Operand {
        self.at(Axis::Row, Axis::Column)
    }

    /// The element of a vector that follows one loop.
    pub fn along(self, axis: Axis) -> Operand {
        Operand { tensor: self, row: None, column: Some(axis) }
    }

    pub fn scalar(self) -> Operand {
        Operand { tensor: self, row: None, column: None }
    }
}

/// A matrix. A vector has one row.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// For a persistent tensor, its name in a checkpoint.
    pub name: String,
    pub rows: Span,
    pub columns: Span,
    pub format: Format,
    pub role: Role,
    /// Its key in `[numerics.tensors]`, which it shares with its like in other layers and heads.
    /// `None` where the format follows from other formats.
    pub kind: Option<String>,
    /// The key of `[numerics]` that its format comes from.
    pub class: Class,
    /// The real value of zero units. It is not zero for a master weight that is finer than its multiplied copy:
    /// half of that copy's unit is added to the master in advance, so that dropping its low bits rounds it.
    pub zero: f64,
    /// A bias or a gain, which weight decay leaves alone.
    pub is_vector: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A master weight.
    Parameter(Init),
    /// A weight that does not learn, as multiplied. It is loaded, and never read back.
    Frozen,
    /// An optimizer's state, which starts at zero.
    OptimizerState,
    /// Lasts for one step: a weight as multiplied, or a weight's gradient.
    Step,
    /// Lasts for one example, or within the epilogue.
    Temporary,
    /// A temporary of queries by keys, which a compiler may recompute.
    Scores,
    Input(Input),
    Constant(f64),
    Pattern(Pattern),
}

impl Role {
    pub fn is_persistent(self) -> bool {
        matches!(self, Self::Parameter(_) | Self::OptimizerState)
    }
}

impl Tensor {
    /// Its elements, at the full context.
    pub fn len(&self) -> usize {
        self.rows.end * self.columns.end
    }

    /// The class whose format its key in `[numerics.tensors]` replaces: for a weight, that as multiplied.
    pub fn keyed_class(&self) -> Class {
        if self.class == Class::MasterWeights { Class::Weights } else { self.class }
    }

    /// The real values of a tensor that the graph itself gives, row after row.
    pub fn constants(&self) -> Option<Vec<f64>> {
        let columns = self.columns.end;
        match self.role {
            Role::Constant(value) => Some(vec![value]),
            Role::Pattern(pattern) => {
                Some((0..self.len()).map(|index| pattern.value(index / columns, index % columns)).collect())
            }
            _ => None,
        }
    }

    /// The same in units.
    pub fn constant_units(&self) -> Option<Vec<i32>> {
        Some(self.constants()?.into_iter().map(|value| self.quantize(value)).collect())
    }

    pub fn quantize(&self, value: f64) -> i32 {
        self.format.quantize(value - self.zero)
    }

    pub fn value(&self, units: i32) -> f64 {
        self.format.value(units) + self.zero
    }
}
