//! The model's parameters. The graph, checkpoints, exports and the count all follow this one list.

use super::{Activation, Model, Norm, Positions, Projection};

/// A tensor of the model, under its name in the reference model's `state_dict`.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    /// Rows and columns, or the length alone for a bias or a gain. A projection is outputs by inputs.
    pub shape: Vec<usize>,
    pub init: Init,
    /// It keeps its first values.
    pub is_frozen: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    Normal,
    /// Between this and its negative.
    Uniform(f64),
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
        if self.positions == Positions::Learned {
            list.matrix("position_embedding", self.context, width);
        }
        if self.embedding_norm {
            list.norm("embedding_norm");
        }
        for layer in 0..self.layers {
            let name = |part: &str| format!("layers.{layer}.{part}");
            list.norm(&name("attention_norm"));
            let (attention, mlp) = Projection::ALL.split_at(4);
            attention.iter().for_each(|&projection| list.linear(layer, projection));
            list.norm(&name("mlp_norm"));
            mlp.iter().for_each(|&projection| list.linear(layer, projection));
        }
        if self.final_norm {
            list.norm("final_norm");
        }
        if !self.tie_embeddings {
            list.matrix("head", vocab, width);
        }
        list.parameters
    }

    /// Outputs and inputs, if the model has this projection.
    pub(crate) fn shape_of(&self, projection: Projection) -> Option<[usize; 2]> {
        Some(match projection {
            Projection::Query | Projection::Output => [self.width, self.width],
            Projection::Key | Projection::Value => [self.kv_width(), self.width],
            Projection::Gate if self.activation != Activation::Swiglu => return None,
            Projection::Gate | Projection::Up => [self.mlp_width, self.width],
            Projection::Down => [self.width, self.mlp_width],
        })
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
        self.parameters.push(Parameter { name, shape: shape.into(), init, is_frozen: false });
    }

    fn matrix(&mut self, module: &str, rows: usize, columns: usize) {
        self.add(format!("{module}.weight"), &[rows, columns], Init::Normal);
    }

    fn linear(&mut self, layer: usize, projection: Projection) {
        let Some([outputs, inputs]) = self.model.shape_of(projection) else { return };
        let module = projection.module(layer);
        self.matrix(&module, outputs, inputs);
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
