//! Adds tensors to a graph, and chooses their encodings.
//!
//! In block-scaled arithmetic a tensor is BF16, unless it is declared as precise. In fixed point, a *keyed* tensor has the format of its class, unless the builder's `Arithmetic` gives one for its name or its
//! kind, which is the name without layer and head numbers. A *derived* tensor has a format that its op works out
//! from other formats.
//!
//! An *operand* is as wide as a multiplier's input, and a *word* is the widest value that memory holds.

use anyhow::Result;

use super::{
    Arithmetic, Builder, Class, Operand, Pattern, Purpose, Role, Shape, Span, Tensor, TensorId,
    class::kind_of,
};
use crate::{
    error::refuse,
    numerics::{Encoding, Format, MIN_OPERAND_BITS, mx::Storage},
};

/// The shape of a single number.
pub(super) const SCALAR: Shape = (Span::ONE, Span::ONE);

/// The format of exact zeros and ones. It has no fraction bits, so a product with it widens no sum.
pub(super) const WHOLE_NUMBERS: Format = Format::q(MIN_OPERAND_BITS as i32, 0);

impl Builder {
    /// A new tensor of the forward pass. In fixed point it has the format that `[numerics.tensors]` gives for `name`,
    /// or else that of `numerics.activations`.
    pub fn activation(&mut self, name: &str, shape: Shape) -> Result<TensorId> {
        self.keyed(name, shape, Class::Activations)
    }

    /// A new tensor of the backward pass, in the format of gradients. Its name is `name` with `gradient.` in front.
    pub fn gradient(&mut self, name: &str, shape: Shape) -> Result<TensorId> {
        self.keyed(&format!("gradient.{name}"), shape, Class::Gradients)
    }

    pub(super) fn keyed(&mut self, name: &str, shape: Shape, class: Class) -> Result<TensorId> {
        let Arithmetic::Fixed(fixed) = &self.arithmetic else {
            let storage = if class.belongs_to_optimizer() { Storage::Float32 } else { Storage::Bf16 };
            return Ok(self.derived(name, shape, storage, class));
        };
        let kind = kind_of(name);
        let formats = &fixed.tensor_formats;
        let mut format = fixed.format(class);
        if let Some((key, &given)) = formats.get_key_value(name).or(formats.get_key_value(&kind)) {
            if given.bits > format.bits {
                refuse!(
                    "numerics.tensors gives {key:?} {} bits, but numerics.{class} has {}: \
                     move its binary point and keep its width, or widen numerics.{class}",
                    given.bits,
                    format.bits
                );
            }
            format = given;
        }
        let id = self.derived(name, shape, format, class);
        self.tensors[id.0].kind = Some(kind);
        Ok(id)
    }

    /// A derived tensor. `class` chooses its rounding, and is what a message about its format names.
    pub(crate) fn derived(
        &mut self,
        name: &str,
        shape: Shape,
        encoding: impl Into<Encoding>,
        class: Class,
    ) -> TensorId {
        let (rows, columns) = shape;
        self.tensors.push(Tensor {
            name: name.to_owned(),
            rows,
            columns,
            encoding: encoding.into(),
            role: if rows.per_token && columns.per_token { Role::Scores } else { Role::Temporary },
            purpose: Purpose::General,
            kind: None,
            class,
            causal: None,
            zero: 0.0,
        });
        TensorId(self.tensors.len() - 1)
    }

    /// A derived tensor with the shape, the encoding and the class of `other`.
    pub(crate) fn like(&mut self, name: &str, other: TensorId) -> TensorId {
        self.derived(name, self.shape(other), self[other].encoding, self[other].class)
    }

    /// A tensor of `Float32`, in block-scaled arithmetic.
    pub(crate) fn precise(&mut self, name: &str, shape: Shape, class: Class) -> TensorId {
        self.derived(name, shape, Storage::Float32, class)
    }

    /// The format of a base-2 logarithm, which is called the log format.
    pub(crate) fn log_format(&self) -> Format {
        self.fixed().tables.log_format()
    }

    /// A derived tensor of base-2 logarithms.
    pub(crate) fn logarithms(&mut self, name: &str, shape: Shape) -> TensorId {
        self.derived(name, shape, self.log_format(), Class::Activations)
    }

    /// A derived tensor of values from 0 to 1. A value of exactly 1 saturates to the largest value below 1.
    pub(crate) fn fractions(&mut self, name: &str, shape: Shape, bits: u32) -> TensorId {
        self.derived(name, shape, Format::q(1, bits as i32 - 1), Class::Activations)
    }

    /// A derived vector with an element for each row of `matrix`, such as the row's mean. In fixed point it has
    /// `extra_integer_bits` more than `matrix`, and is a word wide, so it may be added but not multiplied.
    pub(crate) fn row_statistic(
        &mut self,
        name: &str,
        matrix: TensorId,
        extra_integer_bits: i32,
    ) -> TensorId {
        let Tensor { rows, encoding, class, .. } = self[matrix];
        let Encoding::Fixed(format) = encoding else { return self.precise(name, (Span::ONE, rows), class) };
        let integer = format.integer() + extra_integer_bits;
        let format = Format::q(integer, self.fixed().word_bits as i32 - integer);
        self.derived(name, (Span::ONE, rows), format, class)
    }

    /// Says what a tensor is for. Its gradient gets the same purpose.
    pub(crate) fn set_purpose(&mut self, tensor: TensorId, purpose: Purpose) {
        self.tensors[tensor.0].purpose = purpose;
    }

    /// A constant, as precise as a multiplier's input can hold it.
    pub fn constant(&mut self, value: f64) -> Operand {
        let Arithmetic::Fixed(fixed) = &self.arithmetic else {
            return self.constant_in(value, Storage::Factor);
        };
        let magnitude = if value == 0.0 { 1.0 } else { value.abs() };
        self.constant_in(value, Format::holding(magnitude, fixed.operand_bits))
    }

    /// A constant in the log format.
    pub(crate) fn log_constant(&mut self, value: f64) -> Operand {
        self.constant_in(value, self.log_format())
    }

    pub(crate) fn constant_in(&mut self, value: f64, encoding: impl Into<Encoding>) -> Operand {
        self.shared(&format!("constant({value:.5})"), SCALAR, encoding.into(), Role::Constant(value)).scalar()
    }

    /// A constant matrix of at least this shape.
    pub(crate) fn pattern(&mut self, name: &str, shape: Shape, pattern: Pattern) -> TensorId {
        let Arithmetic::Fixed(fixed) = &self.arithmetic else {
            return self.shared(name, shape, Storage::Bf16.into(), Role::Pattern(pattern));
        };
        let format = match pattern {
            Pattern::Swap { .. } | Pattern::Repeat { .. } | Pattern::OneHot { .. } => WHOLE_NUMBERS,
            Pattern::Cosines(_) | Pattern::Sines(_) => Format::holding(1.0, fixed.operand_bits),
        };
        self.shared(name, shape, format.into(), Role::Pattern(pattern))
    }

    /// The tensor with this role and encoding, which is added unless the graph has it already. An element of
    /// such a tensor does not depend on the tensor's shape, so a larger tensor serves too.
    pub(super) fn shared(&mut self, name: &str, shape: Shape, encoding: Encoding, role: Role) -> TensorId {
        let (rows, columns) = shape;
        let serves = |tensor: &Tensor| {
            tensor.role == role
                && tensor.encoding == encoding
                && tensor.rows.contains(rows)
                && tensor.columns.contains(columns)
        };
        if let Some(&existing) = self.shared_tensors.iter().find(|&&id| serves(&self[id])) {
            return existing;
        }
        let id = self.derived(name, shape, encoding, Class::Activations);
        self.tensors[id.0].role = role;
        self.shared_tensors.push(id);
        id
    }
}
