//! Declares what a graph reads from each example, and under which names.
//!
//! An input gets its tensor when an op first reads it, so a host never fills an input that no node needs.
//!
//! An *op* is a layer of the model, and a *node* is one of its matrix operations. The *host* is the computer that
//! drives the chip.

use std::collections::HashMap;

use anyhow::Result;

use super::{
    Arithmetic, Axis, Builder, Class, Input, Pooling, Role, Shape, Span, StepFactor, Sum, TensorId,
    UpdateRule, declare::WHOLE_NUMBERS,
};
use crate::{
    error::refuse,
    numerics::{Encoding, Format, mx::Storage},
};

/// The declared input of one token at each position. Each token is less than `count`.
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    pub(crate) count: usize,
}

/// The declared input of one target for each of `rows`. Each target is less than `count`.
#[derive(Clone, Copy, Debug)]
pub struct Targets {
    pub(crate) count: usize,
    pub(crate) rows: Span,
}

pub(super) struct DeclaredInputs {
    declared: HashMap<Input, Declaration>,
    /// The `count` of the tokens and that of the targets.
    id_counts: HashMap<Input, usize>,
    pub form: ExampleForm,
}

/// What each example of a graph has.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExampleForm {
    pub tokens: Option<Tokens>,
    /// The readings at each position.
    pub channels: Option<usize>,
    pub targets: Option<Targets>,
    pub has_number: bool,
}

/// The tensor that holds an input.
#[derive(Clone)]
struct Declaration {
    name: String,
    shape: Shape,
    encoding: Encoding,
}

impl DeclaredInputs {
    /// Declares the inputs that carry a step's learning rate, weight decay and averaging factor, which every
    /// optimizer may read.
    pub fn with_rates(arithmetic: &Arithmetic) -> Self {
        let rates: [(Input, &str, Span, Encoding); 3] = match arithmetic {
            Arithmetic::Fixed(fixed) => [
                (Input::Rate, "rate", Span::ONE, Format::holding(1.0, fixed.operand_bits).into()),
                (Input::Decay, "decay", Span::ONE, fixed.tables.log_format().into()),
                (Input::Share, "share", Span::fixed(2), fixed.tables.log_format().into()),
            ],
            Arithmetic::Mx(_) => {
                [(StepFactor::Rate, "rate"), (StepFactor::Decay, "decay"), (StepFactor::Mean, "mean")]
                    .map(|(factor, name)| (Input::Factor(factor), name, Span::ONE, Storage::Factor.into()))
            }
        };
        let declared = rates.map(|(input, name, length, encoding)| {
            (input, Declaration { name: name.into(), shape: (Span::ONE, length), encoding })
        });
        Self { declared: declared.into(), id_counts: HashMap::new(), form: ExampleForm::default() }
    }

    /// Every token and every target is less than this.
    pub fn id_count(&self) -> usize {
        self.id_counts.values().copied().max().unwrap_or(0)
    }
}

impl Builder {
    /// Declares an example's tokens, from a vocabulary of `count`.
    pub fn token_input(&mut self, name: &str, count: usize) -> Result<Tokens> {
        self.declare_ids(Input::Tokens, name, self.positions(), count)?;
        Ok(*self.inputs.form.tokens.insert(Tokens { count }))
    }

    /// Declares an example's targets, from `count` classes.
    ///
    /// `rows` is [`Builder::positions`] for a target at each position. It is [`Span::ONE`] for one target for
    /// the whole example.
    pub fn target_input(&mut self, name: &str, count: usize, rows: Span) -> Result<Targets> {
        if rows != self.positions() && rows != Span::ONE {
            refuse!("the input {name} has the rows {rows}: give a target for each position, or only one");
        }
        self.declare_ids(Input::Targets, name, rows, count)?;
        self.declare_target_weights(rows)?;
        Ok(*self.inputs.form.targets.insert(Targets { count, rows }))
    }

    /// Declares an example's readings, and gives them as a matrix of positions by `channels`.
    pub fn reading_input(&mut self, name: &str, channels: usize) -> Result<TensorId> {
        self.inputs.form.channels = Some(channels);
        let shape = (self.positions(), Span::fixed(channels));
        if !self.arithmetic.is_fixed() {
            self.declare(Input::Readings, name, shape, Storage::Bf16.into())?;
            return self.input(Input::Readings);
        }
        // A fixed-point chip can read only vectors from its queue of examples, so nodes copy those into the matrix.
        let format = self.standardized_format();
        let matrix = self.derived(name, shape, format, Class::Activations);
        let one = self.constant_in(1.0, WHOLE_NUMBERS);
        if self.positions().end == 1 {
            let all = self.vector_input(Input::Readings, &format!("{name}.all"), shape.1, format.into())?;
            self.write(matrix, Sum::product(all.along(Axis::Column), one)).add()?;
            return Ok(matrix);
        }
        for channel in 0..channels {
            let part = format!("channel.{channel}");
            let input = Input::Channel(channel);
            let series = self.vector_input(input, &format!("{name}.{part}"), shape.0, format.into())?;
            let copy = Sum::product(series.along(Axis::Row), one);
            self.write(matrix, copy).only_columns(Span::part(channel, 1)).part(&part).add()?;
        }
        Ok(matrix)
    }

    /// Declares the one number that an example has as its target, and gives it as a scalar.
    pub fn number_input(&mut self, name: &str) -> Result<TensorId> {
        self.inputs.form.has_number = true;
        let is_fixed = self.arithmetic.is_fixed();
        let encoding = if is_fixed { self.standardized_format().into() } else { Storage::Factor.into() };
        self.declare_target_weights(Span::ONE)?;
        self.vector_input(Input::Number, name, Span::ONE, encoding)
    }

    /// Declares the weight of each position in `pooling`, and gives the vector of those weights.
    pub(super) fn pooling_input(&mut self, name: &str, pooling: Pooling) -> Result<TensorId> {
        self.vector_input(Input::Pooling(pooling), name, self.positions(), self.weight_encoding())
    }

    /// The format of a standardised number, whose unit is the training data's deviation. No rehearsal chooses it,
    /// since a device will meet readings that no rehearsal has seen: it gives half of its bits to their range.
    fn standardized_format(&self) -> Format {
        let bits = self.fixed().operand_bits;
        Format { bits, fraction: bits as i32 / 2 }
    }

    /// The encoding of an input's factors from 0 to 1.
    fn weight_encoding(&self) -> Encoding {
        match &self.arithmetic {
            Arithmetic::Fixed(fixed) => Format::holding(1.0, fixed.operand_bits).into(),
            Arithmetic::Mx(_) => Storage::Factor.into(),
        }
    }

    /// The vector of what each target's loss is multiplied by, which is zero where there is no target. With plain
    /// SGD it includes the learning rate: in fixed point the rate's mantissa, and otherwise all of it. A loss op
    /// calls this once.
    pub(crate) fn target_weights(&mut self) -> Result<TensorId> {
        if self.arithmetic.is_fixed() {
            return self.input(Input::TargetWeights);
        }
        let scored = self.input(Input::Scored)?;
        if self.training.rule != UpdateRule::Sgd {
            return Ok(scored);
        }
        let rate = self.input(Input::Factor(StepFactor::Rate))?;
        let weights = self.precise("target_weights", self.shape(scored), Class::Gradients);
        self.write(weights, Sum::product(scored.each(), rate.scalar())).add()?;
        Ok(weights)
    }

    fn declare_target_weights(&mut self, rows: Span) -> Result<()> {
        let is_fixed = self.arithmetic.is_fixed();
        let (input, name) =
            if is_fixed { (Input::TargetWeights, "target_weights") } else { (Input::Scored, "scored") };
        self.declare(input, name, (Span::ONE, rows), self.weight_encoding())
    }

    /// The tensor that holds a declared input.
    pub(crate) fn input(&mut self, input: Input) -> Result<TensorId> {
        let Some(Declaration { name, shape, encoding }) = self.inputs.declared.get(&input).cloned() else {
            refuse!("an op reads the input {input:?}, which was not declared: declare it first");
        };
        Ok(self.shared(&name, shape, encoding, Role::Input(input)))
    }

    /// Declares a vector, and gives its tensor.
    fn vector_input(
        &mut self,
        input: Input,
        name: &str,
        length: Span,
        encoding: Encoding,
    ) -> Result<TensorId> {
        self.declare(input, name, (Span::ONE, length), encoding)?;
        self.input(input)
    }

    /// The number of different ids that `tensor` can hold, or `None` if it is not an input of ids.
    pub(super) fn id_count_of(&self, tensor: TensorId) -> Option<usize> {
        let Role::Input(input) = self[tensor].role else { return None };
        self.inputs.id_counts.get(&input).copied()
    }

    fn declare_ids(&mut self, input: Input, name: &str, length: Span, count: usize) -> Result<()> {
        let encoding = match &self.arithmetic {
            Arithmetic::Fixed(fixed) => {
                let bits = if fixed.needs_wide_ids(count) { fixed.word_bits } else { fixed.operand_bits };
                Format { bits, fraction: 0 }.into()
            }
            Arithmetic::Mx(_) => Storage::Id.into(),
        };
        self.inputs.id_counts.insert(input, count);
        self.declare(input, name, (Span::ONE, length), encoding)
    }

    fn declare(&mut self, input: Input, name: &str, shape: Shape, encoding: Encoding) -> Result<()> {
        let declaration = Declaration { name: name.into(), shape, encoding };
        if let Some(earlier) = self.inputs.declared.insert(input, declaration) {
            refuse!("the inputs {} and {name} are both an example's {input:?}: declare one", earlier.name);
        }
        Ok(())
    }
}
