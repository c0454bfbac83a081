//! The settings with which another program's model is read, where its own files and `--set` give none.

use anyhow::Result;

use crate::config::{Config, Model};

/// The context at which an imported model scores text. The model's own may be thousands of tokens, and the memory
/// for logits grows with it.
pub const CONTEXT: usize = 64;

const SETTINGS: [&str; 15] = [
    "data.format=stream",
    "train.trainable=",
    // Nothing learns, but with Adam the widest stored value has 32 bits, and the statistics of norms and softmaxes get
    // that width.
    "train.optimizer=adam",
    "train.reduction=mean",
    // These widths have no binary point, so one is chosen for each tensor from its values.
    "numerics.master_weights=24",
    "numerics.weights=16",
    // A few features of a pretrained model are ten thousand times as large as the rest.
    "numerics.activations=24",
    "numerics.gradients=24",
    "numerics.weight_gradients=24",
    "numerics.momentum=24",
    "numerics.variance=32",
    "numerics.update_rounding=stochastic",
    "numerics.gradient_rounding=stochastic",
    // For `--engine rtl`: only DRAM holds a model of any size.
    "hardware.memory=axi",
    "hardware.multipliers=256",
];

/// The config for reading `model`: in fixed point, whose wide formats are the more accurate, or past its limits in
/// `mxint8`. A model that is past the limits of that too is refused.
pub fn reading_config(model: &Model) -> Result<Config> {
    let config = Config { model: model.clone(), ..Config::default() };
    config.with(&SETTINGS).or_else(|_| config.with(&[&SETTINGS[..], &["numerics.format=mxint8"]].concat()))
}
