//! The names and layouts that `transformers` gives to a checkpoint's weights.

use crate::{
    config::{ModelFamily, TaskHead},
    graph::Parameter,
    numerics::Values,
};

/// One tensor of a Hugging Face model, and the weights of a checkpoint that it holds.
pub struct TensorMapping {
    pub hub_name: String,
    /// The weights' names in a checkpoint. The tensor has the rows of each in turn: GPT-2 joins queries, keys and
    /// values in one tensor, and every other tensor is one weight.
    pub weights: Vec<String>,
    /// The shape of those rows together, before any transposition.
    shape: Vec<usize>,
    /// GPT-2 stores a projection as inputs by outputs, and a checkpoint as outputs by inputs.
    is_transposed: bool,
    /// The rows at the tensor's start that no text reads. An import drops them, and an export has zeros there.
    unused_rows: usize,
}

impl ModelFamily {
    /// The name in `transformers` of the module that a checkpoint calls `name`.
    pub(super) fn module(&self, name: &str) -> String {
        let Self { prefix, layers, .. } = self;
        match name.strip_prefix("layers.").and_then(|rest| rest.split_once('.')) {
            Some((layer, part)) => format!("{prefix}{layers}.{layer}.{}", self.layer[part]),
            None => match (name, &self.head.pooler) {
                ("head", _) => "lm_head".into(),
                (TaskHead::OUTPUT, _) => self.head.module.clone(),
                (TaskHead::POOLER, Some(pooler)) => pooler.module.clone(),
                _ => format!("{prefix}{}", self.modules[name]),
            },
        }
    }

    /// The rows of the position embedding that come before the first position's, in a model with this pad token.
    pub(super) fn unused_positions(&self, pad_token: u32) -> usize {
        if self.counts_positions_from_pad { pad_token as usize + 1 } else { 0 }
    }

    /// The tensors that hold `parameters`, which must be those of a model that this family can express.
    pub(super) fn mappings(&self, parameters: Vec<Parameter>, unused_positions: usize) -> Vec<TensorMapping> {
        let mut mappings: Vec<TensorMapping> = Vec::new();
        for parameter in parameters {
            let (module, part) = parameter.name.rsplit_once('.').expect("a parameter is part of a module");
            let hub_name = format!("{}.{part}", self.module(module));
            if let Some(joined) = mappings.iter_mut().rfind(|mapping| mapping.hub_name == hub_name) {
                joined.shape[0] += parameter.shape[0];
                joined.weights.push(parameter.name);
            } else {
                let is_transposed = self.transposes_projections
                    && module.starts_with("layers.")
                    && parameter.shape.len() == 2;
                let unused_rows = if module == "position_embedding" { unused_positions } else { 0 };
                mappings.push(TensorMapping {
                    hub_name,
                    weights: vec![parameter.name],
                    shape: parameter.shape,
                    is_transposed,
                    unused_rows,
                });
            }
        }
        mappings
    }
}

impl TensorMapping {
    pub fn hub_shape(&self) -> Vec<usize> {
        let mut shape = self.shape.clone();
        shape[0] += self.unused_rows;
        if self.is_transposed {
            shape.reverse();
        }
        shape
    }

    /// The count of the values in the unused rows.
    fn unused_length(&self) -> usize {
        self.unused_rows * self.shape[1..].iter().product::<usize>()
    }

    /// Cuts the Hugging Face `tensor` into the checkpoint's weights, each with its name.
    pub fn split(&self, tensor: Values) -> impl Iterator<Item = (String, Values)> {
        let tensor = tensor.part(self.unused_length()..tensor.len());
        let whole = if self.is_transposed { tensor.transposed(self.shape[1]) } else { tensor };
        let length = whole.len() / self.weights.len();
        let names = self.weights.iter().cloned().enumerate();
        names.map(move |(index, name)| (name, whole.part(index * length..(index + 1) * length)))
    }

    /// Joins the weights that `weight` gives by name into the Hugging Face tensor. Rows past its shape are dropped.
    pub fn join<'a>(&self, weight: impl Fn(&str) -> &'a Values) -> Values {
        let length = self.unused_length() + self.shape.iter().product::<usize>();
        let zeros = Values::from(vec![0.0; self.unused_length()]);
        let whole = match &self.weights[..] {
            [only] if weight(only).len() == length => weight(only).clone(),
            all => {
                let parts = [zeros].into_iter().chain(all.iter().map(|name| weight(name).clone()));
                Values::joined(parts.collect()).part(0..length)
            }
        };
        if self.is_transposed { whole.transposed(self.shape[0]) } else { whole }
    }
}
