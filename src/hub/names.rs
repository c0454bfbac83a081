//! The names and layouts that `transformers` gives to a checkpoint's weights.

use crate::{
    config::{Model, Positions, Projection},
    numerics::Values,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Gpt2,
    Llama,
}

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
}

impl Architecture {
    pub fn of(model: &Model) -> Self {
        if model.positions == Positions::Rotary { Self::Llama } else { Self::Gpt2 }
    }

    /// The start of every tensor's name, except the head's.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Gpt2 => "transformer.",
            Self::Llama => "model.",
        }
    }

    /// The name of a projection's module within a layer.
    pub fn projection(self, projection: Projection) -> &'static str {
        let [_, llama, gpt2] = projection.names();
        if self == Self::Llama { llama } else { gpt2 }
    }

    /// The name in `transformers` of the module that a checkpoint calls `name`.
    pub fn module(self, name: &str) -> String {
        let choose = |gpt2, llama| if self == Self::Llama { llama } else { gpt2 };
        let Some((layer, part)) = name.strip_prefix("layers.").and_then(|rest| rest.split_once('.')) else {
            return match name {
                "head" => "lm_head".into(),
                "token_embedding" => format!("{}{}", self.prefix(), choose("wte", "embed_tokens")),
                "position_embedding" => format!("{}wpe", self.prefix()),
                _ => format!("{}{}", self.prefix(), choose("ln_f", "norm")),
            };
        };
        let part = match Projection::ALL.into_iter().find(|projection| projection.names()[0] == part) {
            Some(projection) => self.projection(projection),
            None if part == "attention_norm" => choose("ln_1", "input_layernorm"),
            None => choose("ln_2", "post_attention_layernorm"),
        };
        format!("{}{}.{layer}.{part}", self.prefix(), choose("h", "layers"))
    }

    /// Every tensor of `model`, which must have this architecture.
    pub fn mappings(self, model: &Model) -> Vec<TensorMapping> {
        let mut mappings: Vec<TensorMapping> = Vec::new();
        for parameter in model.parameters() {
            let (module, part) = parameter.name.rsplit_once('.').expect("a parameter is part of a module");
            let hub_name = format!("{}.{part}", self.module(module));
            if let Some(joined) = mappings.iter_mut().rfind(|mapping| mapping.hub_name == hub_name) {
                joined.shape[0] += parameter.shape[0];
                joined.weights.push(parameter.name);
            } else {
                let is_transposed =
                    self == Self::Gpt2 && module.starts_with("layers.") && parameter.shape.len() == 2;
                mappings.push(TensorMapping {
                    hub_name,
                    weights: vec![parameter.name],
                    shape: parameter.shape,
                    is_transposed,
                });
            }
        }
        mappings
    }
}

impl TensorMapping {
    pub fn hub_shape(&self) -> Vec<usize> {
        if self.is_transposed { self.shape.iter().rev().copied().collect() } else { self.shape.clone() }
    }

    /// Cuts the Hugging Face `tensor` into the checkpoint's weights, each with its name.
    pub fn split(&self, tensor: Values) -> impl Iterator<Item = (String, Values)> {
        let whole = if self.is_transposed { tensor.transposed(self.shape[1]) } else { tensor };
        let length = whole.len() / self.weights.len();
        let names = self.weights.iter().cloned().enumerate();
        names.map(move |(index, name)| (name, whole.part(index * length..(index + 1) * length)))
    }

    /// Joins the weights that `weight` gives by name into the Hugging Face tensor. Rows past its shape are dropped.
    pub fn join<'a>(&self, weight: impl Fn(&str) -> &'a Values) -> Values {
        let length = self.shape.iter().product();
        let whole = match &self.weights[..] {
            [only] if weight(only).len() == length => weight(only).clone(),
            all => all.iter().flat_map(|name| weight(name).iter()).take(length).collect(),
        };
        if self.is_transposed { whole.transposed(self.shape[0]) } else { whole }
    }
}
