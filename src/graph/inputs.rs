//! Declares what a graph reads from each example, and under which names.
//!
//! An input gets its tensor when an op first reads it, so a host never fills an input that no node needs.
//!
//! An *op* is a layer of the model, and a *node* is one of its matrix operations. The *host* is the computer that
//! drives the chip.

use std::collections::HashMap;

use anyhow::Result;

use super::{Arithmetic, Builder, Class, Input, Role, Span, StepFactor, Sum, TensorId, UpdateRule};
use crate::{
    error::refuse,
    numerics::{Encoding, Format, mx::Storage},
};

/// The declared input of one token at each position. Each token is less than `count`.
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    pub(super) count: usize,
}

/// The declared input of one target for each of `rows`. Each target is less than `count`.
#[derive(Clone, Copy, Debug)]
pub struct Targets {
    pub(super) count: usize,
    pub(super) rows: Span,
}

pub(super) struct DeclaredInputs {
    declared: HashMap<Input, Declaration>,
    /// The `count` of the tokens and that of the targets.
    id_counts: HashMap<Input, usize>,
}

/// The vector that holds an input.
#[derive(Clone)]
struct Declaration {
    name: String,
    length: Span,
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
            (input, Declaration { name: name.into(), length, encoding })
        });
        Self { declared: declared.into(), id_counts: HashMap::new() }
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
        Ok(Tokens { count })
    }

    /// Declares an example's targets, from `count` classes.
    ///
    /// `rows` is [`Builder::positions`] for a target at each position. It is [`Span::ONE`] for one target for
    /// the whole example, which the example gives at its first position.
    pub fn target_input(&mut self, name: &str, count: usize, rows: Span) -> Result<Targets> {
        if rows != self.positions() && rows != Span::ONE {
            refuse!("the input {name} has the rows {rows}: give a target for each position, or only one");
        }
        self.declare_ids(Input::Targets, name, rows, count)?;
        self.declare_target_weights(rows)?;
        Ok(Targets { count, rows })
    }

    /// The vector of what each target's loss is multiplied by, which is zero where there is no target. With plain
    /// SGD it includes the learning rate: in fixed point the rate's mantissa, and otherwise all of it. A loss op
    /// calls this once.
    pub fn target_weights(&mut self) -> Result<TensorId> {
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
        match &self.arithmetic {
            Arithmetic::Fixed(fixed) => {
                let format = Format::holding(1.0, fixed.operand_bits);
                self.declare(Input::TargetWeights, "target_weights", rows, format.into())
            }
            Arithmetic::Mx(_) => self.declare(Input::Scored, "scored", rows, Storage::Factor.into()),
        }
    }

    /// The vector that holds a declared input.
    pub fn input(&mut self, input: Input) -> Result<TensorId> {
        let Some(Declaration { name, length, encoding }) = self.inputs.declared.get(&input).cloned() else {
            refuse!("an op reads the input {input:?}, which was not declared: declare it first");
        };
        Ok(self.shared(&name, (Span::ONE, length), encoding, Role::Input(input)))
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
        self.declare(input, name, length, encoding)
    }

    fn declare(&mut self, input: Input, name: &str, length: Span, encoding: Encoding) -> Result<()> {
        let declaration = Declaration { name: name.into(), length, encoding };
        if let Some(earlier) = self.inputs.declared.insert(input, declaration) {
            refuse!("the inputs {} and {name} are both an example's {input:?}: declare one", earlier.name);
        }
        Ok(())
    }
}
