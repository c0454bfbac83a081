//! Where each of our weights lies among the tensors of `transformers`.

use crate::{
    config::{Model, Positions, Projection},
    numerics::Values,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gpt2,
    Llama,
}

/// One of their tensors.
pub struct Link {
    pub theirs: String,
    /// Its rows are those of these, one after the other.
    pub ours: Vec<String>,
    /// Before any transposition.
    shape: Vec<usize>,
    /// GPT-2 keeps a projection as inputs by outputs.
    is_transposed: bool,
}

impl Family {
    pub fn of(model: &Model) -> Self {
        if model.positions == Positions::Rotary { Self::Llama } else { Self::Gpt2 }
    }

    /// What every name but the head's starts with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Gpt2 => "transformer.",
            Self::Llama => "model.",
        }
    }

    pub fn projection(self, projection: Projection) -> &'static str {
        let [_, llama, gpt2] = projection.names();
        if self == Self::Llama { llama } else { gpt2 }
    }

    /// Their name for one of our modules.
    pub fn module(self, ours: &str) -> String {
        let choose = |gpt2, llama| if self == Self::Llama { llama } else { gpt2 };
        let Some((layer, part)) = ours.strip_prefix("layers.").and_then(|rest| rest.split_once('.')) else {
            return match ours {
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

    /// For a model of this family's shape.
    pub fn links(self, model: &Model) -> Vec<Link> {
        let mut links: Vec<Link> = Vec::new();
        for parameter in model.parameters() {
            let (module, part) = parameter.name.rsplit_once('.').expect("a parameter is part of a module");
            let theirs = format!("{}.{part}", self.module(module));
            if let Some(joined) = links.iter_mut().rfind(|link| link.theirs == theirs) {
                joined.shape[0] += parameter.shape[0];
                joined.ours.push(parameter.name);
            } else {
                let is_transposed =
                    self == Self::Gpt2 && module.starts_with("layers.") && parameter.shape.len() == 2;
                links.push(Link {
                    theirs,
                    ours: vec![parameter.name],
                    shape: parameter.shape,
                    is_transposed,
                });
            }
        }
        links
    }
}

impl Link {
    pub fn their_shape(&self) -> Vec<usize> {
        if self.is_transposed { self.shape.iter().rev().copied().collect() } else { self.shape.clone() }
    }

    /// Our weights, from their tensor.
    pub fn split(&self, theirs: Values) -> impl Iterator<Item = (String, Values)> {
        let whole = if self.is_transposed { theirs.transposed(self.shape[1]) } else { theirs };
        let length = whole.len() / self.ours.len();
        self.ours.iter().enumerate().map(move |(index, name)| {
            let is_all = length == whole.len();
            (
                name.clone(),
                if is_all { whole.clone() } else { whole.picked(index * length..(index + 1) * length) },
            )
        })
    }

    /// Their tensor, from our weights. A weight with spare rows loses them.
    pub fn join<'a>(&self, ours: impl Fn(&str) -> &'a Values) -> Values {
        let length = self.shape.iter().product();
        let whole = match &self.ours[..] {
            [only] if ours(only).len() == length => ours(only).clone(),
            all => all.iter().flat_map(|name| ours(name).iter()).take(length).collect(),
        };
        if self.is_transposed { whole.transposed(self.shape[0]) } else { whole }
    }
}
