//! Turns the `[numerics]` and `[train]` tables into the settings of a graph's builder.

use anyhow::Result;

use crate::{
    config::{Numerics, Optimizer, Reduction, Train},
    graph::{Arithmetic, Builder, Class, FixedPoint, GradientTotal, Training, UpdateRule},
    numerics::Tables,
};

/// An empty builder for any model that is trained with these two tables of a config.
pub fn builder(context: usize, numerics: &Numerics, train: &Train) -> Result<Builder> {
    let arithmetic = match numerics.element() {
        Some(element) => Arithmetic::Mx(element),
        None => Arithmetic::Fixed(fixed_point(numerics, train).into()),
    };
    Builder::new(context, arithmetic, Training::from(train))
}

fn fixed_point(numerics: &Numerics, train: &Train) -> FixedPoint {
    let classes = Class::KEYED.into_iter().chain([Class::MasterWeights]);
    FixedPoint {
        class_formats: classes.map(|class| (class, numerics.format(class))).collect(),
        tensor_formats: numerics.tensors.clone(),
        operand_bits: numerics.operand_bits(),
        word_bits: numerics.word_bits(train.optimizer != Optimizer::Sgd),
        update_rounding: numerics.update_rounding,
        gradient_rounding: numerics.gradient_rounding,
        tables: Tables::new(numerics.operand_bits()),
    }
}

impl From<&Train> for Training {
    fn from(train: &Train) -> Self {
        Self {
            rule: match train.optimizer {
                Optimizer::Sgd => UpdateRule::Sgd,
                Optimizer::Momentum => UpdateRule::Momentum { beta: train.momentum },
                Optimizer::Adam => UpdateRule::Adam { beta1: train.beta1, beta2: train.beta2 },
            },
            batch: train.batch,
            gradient_total: match train.reduction {
                Reduction::Sum => GradientTotal::Sum,
                Reduction::Mean => GradientTotal::Mean,
            },
            clip: train.clip,
            peak_decay: (train.weight_decay > 0.0).then(|| train.peak_rate() * train.weight_decay),
        }
    }
}
