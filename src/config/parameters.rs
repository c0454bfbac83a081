//! The one description of the transformer's parts: their order, their names and their parameters.
//!
//! `model/` builds the graph by walking it. Checkpoints, imports, exports and the count of parameters use the
//! flat list that is made from it.

use super::{Activation, Model, Norm, Positions, Projection, TaskHead};
use crate::graph::{Init, Parameter};

/// A stage of the forward pass, which reads the result of the stage before it.
pub enum Sublayer {
    Embedding {
        tokens: Component,
        /// `None` with rotary positions.
        positions: Option<Component>,
    },
    /// Stands in place of the embedding in a model that reads numbers.
    Readings {
        projection: Component,
        positions: Option<Component>,
    },
    /// The embedding of token types, whose first row is added to every position.
    TokenTypes(Component),
    Norm(Component),
    Attention {
        name: String,
        norm: Component,
        /// The projections that give the queries, the keys and the values.
        inputs: [Component; 3],
        /// The norms of each head of the queries and of the keys.
        head_norms: Option<Box<[Component; 2]>>,
        output: Component,
    },
    Mlp {
        name: String,
        norm: Component,
        /// Only SwiGLU has a gate.
        gate: Option<Component>,
        up: Component,
        down: Component,
    },
    /// The projection to the logits. It is `None` if the token embedding's matrix serves for that too.
    Head(Option<Component>),
    /// Stands in place of `Head` in a model that classifies or regresses.
    TaskHead(TaskHead),
}

/// What PyTorch calls a module: an embedding, a projection or a norm. A norm's weight is its gain.
pub struct Component {
    pub name: String,
    /// Only a norm can be without a weight.
    pub weight: Option<Parameter>,
    pub bias: Option<Parameter>,
}

impl Model {
    /// In the order of the forward pass. Until the data has given `vocab`, the vocabulary counts as empty.
    pub(crate) fn sublayers(&self) -> Vec<Sublayer> {
        let vocab = self.vocab.unwrap_or(0);
        let learns_positions = self.positions == Positions::Learned;
        let positions = learns_positions.then(|| matrix("position_embedding", [self.context, self.width]));
        let mut sublayers = vec![match self.inputs {
            None => Sublayer::Embedding { tokens: matrix("token_embedding", [vocab, self.width]), positions },
            Some(channels) => {
                let bias = self.bias.then(|| bias("input", self.width));
                let projection = Component { bias, ..matrix("input", [self.width, channels]) };
                Sublayer::Readings { projection, positions }
            }
        }];
        if self.token_types > 0 {
            sublayers
                .push(Sublayer::TokenTypes(matrix("token_type_embedding", [self.token_types, self.width])));
        }
        if self.embedding_norm {
            sublayers.push(Sublayer::Norm(self.norm("embedding_norm")));
        }
        for layer in 0..self.layers {
            let optional = |projection| self.projection(layer, projection);
            let required = |projection| optional(projection).expect("a layer can lack only the gate");
            let head_norm = |input| self.head_norm(&format!("layers.{layer}.attention.{input}_norm"));
            sublayers.push(Sublayer::Attention {
                name: format!("layers.{layer}.attention"),
                norm: self.norm(&format!("layers.{layer}.attention_norm")),
                inputs: [Projection::Query, Projection::Key, Projection::Value].map(required),
                head_norms: self.qk_norm.then(|| ["query", "key"].map(head_norm).into()),
                output: required(Projection::Output),
            });
            sublayers.push(Sublayer::Mlp {
                name: format!("layers.{layer}.mlp"),
                norm: self.norm(&format!("layers.{layer}.mlp_norm")),
                gate: optional(Projection::Gate),
                up: required(Projection::Up),
                down: required(Projection::Down),
            });
        }
        if self.final_norm {
            sublayers.push(Sublayer::Norm(self.norm("final_norm")));
        }
        sublayers.push(match self.task_head() {
            None => Sublayer::Head((!self.tie_embeddings).then(|| matrix("head", [vocab, self.width]))),
            Some(head) => Sublayer::TaskHead(head),
        });
        sublayers
    }

    /// The parameters of all sublayers, in the order of the forward pass.
    pub(crate) fn parameters(&self) -> Vec<Parameter> {
        let components = self.sublayers().into_iter().flat_map(Sublayer::into_components);
        components.flat_map(|component| [component.weight, component.bias]).flatten().collect()
    }

    /// The module whose matrix gives the logits.
    pub(crate) fn head_module(&self) -> &'static str {
        if self.tie_embeddings { "token_embedding" } else { "head" }
    }

    /// The number of values in all parameters.
    pub(crate) fn parameter_count(&self) -> u64 {
        self.parameters().iter().map(|parameter| parameter.len() as u64).sum()
    }

    /// The `[outputs, inputs]` of a projection, or `None` if the model does not have it.
    pub(crate) fn shape_of(&self, projection: Projection) -> Option<[usize; 2]> {
        Some(match projection {
            Projection::Query => [self.query_width(), self.width],
            Projection::Output => [self.width, self.query_width()],
            Projection::Key | Projection::Value => [self.kv_width(), self.width],
            Projection::Gate if self.activation != Activation::Swiglu => return None,
            Projection::Gate | Projection::Up => [self.mlp_width, self.width],
            Projection::Down => [self.width, self.mlp_width],
        })
    }

    fn projection(&self, layer: usize, projection: Projection) -> Option<Component> {
        let [outputs, inputs] = self.shape_of(projection)?;
        let name = projection.module(layer);
        Some(Component {
            bias: self.has_bias(projection).then(|| bias(&name, outputs)),
            ..matrix(&name, [outputs, inputs])
        })
    }

    fn norm(&self, name: &str) -> Component {
        let has_bias = self.norm_affine && self.norm == Norm::LayerNorm;
        Component {
            name: name.into(),
            weight: self.norm_affine.then(|| weight(name, &[self.width], Init::Ones)),
            bias: has_bias.then(|| bias(name, self.width)),
        }
    }

    fn head_norm(&self, name: &str) -> Component {
        let gain = self.norm_affine.then(|| weight(name, &[self.head_width()], Init::Ones));
        Component { name: name.into(), weight: gain, bias: None }
    }
}

impl Sublayer {
    fn into_components(self) -> Vec<Component> {
        match self {
            Self::Embedding { tokens, positions } => [tokens].into_iter().chain(positions).collect(),
            Self::Readings { projection, positions } => [projection].into_iter().chain(positions).collect(),
            Self::TokenTypes(component) | Self::Norm(component) => vec![component],
            Self::Attention { norm, inputs, head_norms, output, .. } => {
                let head_norms = head_norms.into_iter().flat_map(|norms| *norms);
                [norm].into_iter().chain(inputs).chain(head_norms).chain([output]).collect()
            }
            Self::Mlp { norm, gate, up, down, .. } => {
                [norm].into_iter().chain(gate).chain([up, down]).collect()
            }
            Self::Head(head) => head.into_iter().collect(),
            Self::TaskHead(head) => head.into_components(),
        }
    }
}

/// A component with a random matrix and no bias.
pub(super) fn matrix(name: &str, shape: [usize; 2]) -> Component {
    Component { name: name.into(), weight: Some(weight(name, &shape, Init::Normal)), bias: None }
}

fn weight(component: &str, shape: &[usize], init: Init) -> Parameter {
    Parameter::new(format!("{component}.weight"), shape, init)
}

pub(super) fn bias(component: &str, length: usize) -> Parameter {
    Parameter::new(format!("{component}.bias"), &[length], Init::Zeros)
}
