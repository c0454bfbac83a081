//! What follows from the keys of `[model]` that may be left out, and how two such tables compare.

use super::{Model, Positions, Projection};
use crate::graph::{FrequencyScaling, RotaryFrequencies};

impl Model {
    pub fn head_width(&self) -> usize {
        self.head_width.unwrap_or_else(|| self.width / self.heads)
    }

    /// The width of the queries, and of the mix of the values.
    pub fn query_width(&self) -> usize {
        self.head_width() * self.heads
    }

    /// The width of the keys, and of the values.
    pub fn kv_width(&self) -> usize {
        self.head_width() * self.kv_heads.unwrap_or(self.heads)
    }

    pub(crate) fn has_bias(&self, projection: Projection) -> bool {
        let stated = match projection {
            Projection::Query | Projection::Key | Projection::Value => self.qkv_bias,
            Projection::Output => None,
            Projection::Gate | Projection::Up | Projection::Down => self.mlp_bias,
        };
        stated.unwrap_or(self.bias)
    }

    pub(crate) fn rotary_frequencies(&self) -> RotaryFrequencies {
        let scaling = FrequencyScaling {
            factor: self.rope_factor,
            few_turns: self.rope_low_frequency_factor,
            many_turns: self.rope_high_frequency_factor,
            original_context: self.rope_original_context,
        };
        RotaryFrequencies {
            head_width: self.head_width(),
            theta: self.rope_theta,
            scaling: (self.rope_factor != 1.0).then_some(scaling),
        }
    }

    /// The same model, with a value for each size and bias that follows from other keys.
    pub(crate) fn spelt_out(&self) -> Self {
        Self {
            kv_heads: self.kv_heads.or(Some(self.heads)),
            head_width: Some(self.head_width()),
            qkv_bias: Some(self.has_bias(Projection::Query)),
            mlp_bias: Some(self.has_bias(Projection::Up)),
            ..self.clone()
        }
    }

    /// The same model, with each key at its default where its value makes no difference.
    pub(crate) fn simplified(&self) -> Self {
        let default = Self::default();
        let rotary = if self.positions == Positions::Rotary { self } else { &default };
        let scaled = if rotary.rope_factor != 1.0 { self } else { &default };
        Self {
            kv_heads: self.kv_heads.filter(|&shared| shared != self.heads),
            head_width: self.head_width.filter(|each| each.checked_mul(self.heads) != Some(self.width)),
            qkv_bias: self.qkv_bias.filter(|&stated| stated != self.bias),
            mlp_bias: self.mlp_bias.filter(|&stated| stated != self.bias),
            rope_theta: rotary.rope_theta,
            rope_factor: rotary.rope_factor,
            rope_low_frequency_factor: scaled.rope_low_frequency_factor,
            rope_high_frequency_factor: scaled.rope_high_frequency_factor,
            rope_original_context: scaled.rope_original_context,
            ..self.clone()
        }
    }

    /// The settings, each as `model.key = value`, that would turn this table into `other`.
    pub(crate) fn changes_to(&self, other: &Self) -> Vec<String> {
        let [own, other] =
            [self, other].map(|model| toml::Table::try_from(model).expect("every value has a form in TOML"));
        let changed = other.iter().filter(|(key, value)| own.get(*key) != Some(value));
        let changed = changed.map(|(key, value)| format!("model.{key} = {value}"));
        let cleared = own.keys().filter(|key| !other.contains_key(*key));
        changed.chain(cleared.map(|key| format!("model.{key} = \"auto\""))).collect()
    }
}
