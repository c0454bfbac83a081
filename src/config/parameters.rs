//! The model's parameters. The graph, checkpoints, exports and the count all follow this one list.

use super::{Model, Norm};

/// A tensor that the model learns, under its name in the reference model's `state_dict`.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    /// Rows and columns, or the length alone for a bias or a gain. A projection is outputs by inputs.
    pub shape: Vec<usize>,
    pub init: Init,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    Normal,
    Ones,
    Zeros,
}

impl Parameter {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Model {
    /// In the order of the forward pass. Until the data has given `vocab`, it counts as zero.
    pub(crate) fn parameters(&self) -> Vec<Parameter> {
        let (vocab, width) = (self.vocab.unwrap_or(0), self.width);
        let mut list = List { model: self, parameters: Vec::new() };
        list.matrix("token_embedding", vocab, width);
        list.matrix("position_embedding", self.context, width);
        if self.embedding_norm {
            list.norm("embedding_norm");
        }
        for layer in 0..self.layers {
            let name = |part: &str| format!("layers.{layer}.{part}");
            list.norm(&name("attention_norm"));
            for projection in ["query", "key", "value", "output"] {
                list.linear(&name(&format!("attention.{projection}")), width, width);
            }
            list.norm(&name("mlp_norm"));
            list.linear(&name("mlp.up"), self.mlp_width, width);
            list.linear(&name("mlp.down"), width, self.mlp_width);
        }
        if self.final_norm {
            list.norm("final_norm");
        }
        if !self.tie_embeddings {
            list.matrix("head", vocab, width);
        }
        list.parameters
    }

    pub(crate) fn parameter_count(&self) -> u64 {
        self.parameters().iter().map(|parameter| parameter.len() as u64).sum()
    }
}

struct List<'a> {
    model: &'a Model,
    parameters: Vec<Parameter>,
}

impl List<'_> {
    fn add(&mut self, name: String, shape: &[usize], init: Init) {
        self.parameters.push(Parameter { name, shape: shape.into(), init });
    }

    fn matrix(&mut self, module: &str, rows: usize, columns: usize) {
        self.add(format!("{module}.weight"), &[rows, columns], Init::Normal);
    }

    fn linear(&mut self, module: &str, outputs: usize, inputs: usize) {
        self.matrix(module, outputs, inputs);
        if self.model.bias {
            self.add(format!("{module}.bias"), &[outputs], Init::Zeros);
        }
    }

    fn norm(&mut self, module: &str) {
        let Model { width, norm, norm_affine, .. } = *self.model;
        if norm_affine {
            self.add(format!("{module}.weight"), &[width], Init::Ones);
        }
        if norm_affine && norm == Norm::LayerNorm {
            self.add(format!("{module}.bias"), &[width], Init::Zeros);
        }
    }
}
