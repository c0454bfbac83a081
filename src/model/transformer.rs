//! Builds the transformer's graph, by applying the operations of each [`Sublayer`] in turn.
//!
//! Between sublayers, `x` is `[positions, width]`. Attention and the MLP each add their result to `x`.

mod head;
mod input;

use std::collections::HashMap;

use anyhow::Result;

use crate::{
    config::{Activation, Adapter, Component, Config, ModelKind, Norm, Positions, Sublayer},
    graph::{
        Builder, Graph, Masking, Parameter, Purpose, TensorId, Weight,
        ops::{self, Attention, HeadNorm, Linear, NormKind, Normalization, Rotary},
    },
};

pub fn build(config: &Config) -> Result<Graph> {
    let mut transformer = Transformer {
        config,
        graph: super::builder(config.model.context, &config.numerics, &config.train)?,
        parameters: config
            .parameters()
            .into_iter()
            .map(|parameter| (parameter.name.clone(), parameter))
            .collect(),
        adapters: config
            .adapters()
            .into_iter()
            .map(|each| (each.projection.module(each.layer), each))
            .collect(),
        adapter_inputs: HashMap::new(),
    };
    let logits = transformer.forward()?;
    let mut graph = transformer.finish(logits)?;
    graph.has_exact_gelu = config.model.activation == Activation::ExactGelu;
    Ok(graph)
}

struct Transformer<'a> {
    config: &'a Config,
    graph: Builder,
    /// The parameters that are not registered yet, by name. Unlike those in a [`Component`], these say whether
    /// the run freezes them, and they include the adapters' parameters.
    parameters: HashMap<String, Parameter>,
    /// LoRA's adapters, by the name of the projection that each adapts.
    adapters: HashMap<String, Adapter>,
    /// The input of an adapter's second matrix, by the name of its first. Several adapters may share a first
    /// matrix, which is then applied only once.
    adapter_inputs: HashMap<String, TensorId>,
}

impl Transformer<'_> {
    /// Gives the logits, which are `[positions, vocab]`, or one row for a task's head.
    fn forward(&mut self) -> Result<TensorId> {
        let sublayers = self.config.model.sublayers();
        let [input, layers @ .., head] = &sublayers[..] else {
            unreachable!("a transformer starts with its input and ends with its head");
        };
        let (mut x, lookup) = self.input(input)?;

        for sublayer in layers {
            x = match sublayer {
                Sublayer::TokenTypes(types) => {
                    let table = self.table(types)?;
                    ops::add_token_type(&mut self.graph, "embedding.typed", x, table)?
                }
                Sublayer::Norm(norm) => self.norm(norm, x)?,
                Sublayer::Attention { name, norm, inputs, head_norms, output } => {
                    self.with_residual(norm, output, x, |this, input| {
                        this.attention(name, inputs, head_norms.as_deref(), input)
                    })?
                }
                Sublayer::Mlp { name, norm, gate, up, down } => {
                    self.with_residual(norm, down, x, |this, input| {
                        this.hidden_layer(name, gate.as_ref(), up, input)
                    })?
                }
                Sublayer::Embedding { .. }
                | Sublayer::Readings { .. }
                | Sublayer::Head(_)
                | Sublayer::TaskHead(_) => {
                    unreachable!("these come only at the ends")
                }
            };
        }
        self.head(head, lookup, x)
    }

    /// Gives the mix of the values, which is `[positions, heads * head_width]`.
    fn attention(
        &mut self,
        name: &str,
        [query, key, value]: &[Component; 3],
        head_norms: Option<&[Component; 2]>,
        x: TensorId,
    ) -> Result<TensorId> {
        let model = &self.config.model;
        let queries = self.project(query, x, None)?;
        let queries = self.head_norm(head_norms.map(|[norm, _]| norm), queries)?;
        let queries = self.rotated(queries)?;

        let mut key_layer = self.linear(key, x, None)?;
        if model.positions != Positions::Rotary && !model.qk_norm {
            // Unless the keys are rotated or normalized, their bias adds the same amount to a whole row of scores, so
            // its true gradient is zero. Adam would follow the rounding error in it at full speed, until scores saturate.
            key_layer.bias = key_layer.bias.map(Weight::without_gradient);
        }
        let keys = key_layer.apply(&mut self.graph, &key.name, x)?;
        let keys = self.head_norm(head_norms.map(|[_, norm]| norm), keys)?;
        let keys = self.rotated(keys)?;
        let keys = self.repeated(keys)?;

        let values = self.project(value, x, None)?;
        let values = self.repeated(values)?;

        let masking = match model.kind {
            ModelKind::Decoder => Masking::Causal,
            ModelKind::Encoder => Masking::None,
        };
        Attention { head_width: model.head_width(), masking }.apply(
            &mut self.graph,
            name,
            [queries, keys, values],
        )
    }

    /// Normalizes each head of queries or keys, if the model has such a norm.
    fn head_norm(&mut self, norm: Option<&Component>, x: TensorId) -> Result<TensorId> {
        let Some(norm) = norm else { return Ok(x) };
        let model = &self.config.model;
        let gain = self.optional(&norm.weight)?;
        HeadNorm { head_width: model.head_width(), epsilon: model.norm_epsilon, gain }.apply(
            &mut self.graph,
            &norm.name,
            x,
        )
    }

    /// Rotates queries or keys, if the model has rotary positions.
    fn rotated(&mut self, x: TensorId) -> Result<TensorId> {
        let model = &self.config.model;
        match model.positions {
            Positions::Learned => Ok(x),
            Positions::Rotary => Rotary { frequencies: model.rotary_frequencies() }.apply(&mut self.graph, x),
        }
    }

    /// Repeats the heads of keys or values, if several query heads share each of them.
    fn repeated(&mut self, x: TensorId) -> Result<TensorId> {
        let model = &self.config.model;
        match model.query_width() / model.kv_width() {
            1 => Ok(x),
            group => ops::repeat_heads(&mut self.graph, x, model.head_width(), group),
        }
    }

    /// Gives the MLP's activations, which are `[positions, mlp_width]`.
    fn hidden_layer(
        &mut self,
        name: &str,
        gate: Option<&Component>,
        up: &Component,
        x: TensorId,
    ) -> Result<TensorId> {
        match self.config.model.activation {
            Activation::Relu => self.linear(up, x, None)?.with_relu().apply(&mut self.graph, &up.name, x),
            Activation::Gelu | Activation::ExactGelu => {
                let up = self.project(up, x, None)?;
                ops::gelu(&mut self.graph, &format!("{name}.gelu"), up)
            }
            Activation::Swiglu => {
                let gate = self.project(gate.expect("an MLP with SwiGLU has a gate"), x, None)?;
                let up = self.project(up, x, None)?;
                ops::swiglu(&mut self.graph, name, gate, up)
            }
        }
    }

    fn norm(&mut self, norm: &Component, x: TensorId) -> Result<TensorId> {
        let model = &self.config.model;
        let kind = match model.norm {
            Norm::RmsNorm => NormKind::Rms,
            Norm::LayerNorm => NormKind::Layer,
        };
        let gain = self.optional(&norm.weight)?;
        let bias = self.optional(&norm.bias)?;
        Normalization { kind, epsilon: model.norm_epsilon, gain, bias }.apply(&mut self.graph, &norm.name, x)
    }

    /// Applies a projection to `x`, and adds `residual`.
    fn project(
        &mut self,
        projection: &Component,
        x: TensorId,
        residual: Option<TensorId>,
    ) -> Result<TensorId> {
        self.linear(projection, x, residual)?.apply(&mut self.graph, &projection.name, x)
    }

    /// Gives `x + projection(branch(norm(x)))`, or with `model.post_norm` `norm(x + projection(branch(x)))`.
    fn with_residual(
        &mut self,
        norm: &Component,
        projection: &Component,
        x: TensorId,
        branch: impl FnOnce(&mut Self, TensorId) -> Result<TensorId>,
    ) -> Result<TensorId> {
        let is_post_norm = self.config.model.post_norm;
        let input = if is_post_norm { x } else { self.norm(norm, x)? };
        let hidden = branch(self, input)?;
        let sum = self.project(projection, hidden, Some(x))?;
        self.graph.set_purpose(sum, Purpose::Residual);
        if is_post_norm { self.norm(norm, sum) } else { Ok(sum) }
    }

    /// The linear layer of a projection, for the caller to apply to `x`.
    ///
    /// If the projection has an adapter, the adapter is applied now. The adapter's result includes `residual`, and
    /// becomes the layer's residual.
    fn linear(
        &mut self,
        projection: &Component,
        x: TensorId,
        mut residual: Option<TensorId>,
    ) -> Result<Linear> {
        if let Some(adapter) = self.adapters.remove(&projection.name) {
            let input = self.adapter_input(&adapter.down, x)?;
            residual = Some(self.apply_adapter_matrix(&adapter.up, input, residual)?);
        }
        let weight = self.matrix(projection)?;
        let bias = self.optional(&projection.bias)?;
        Ok(Linear::new(weight, bias).with_residual(residual))
    }

    /// Gives `x` through an adapter's first matrix and times LoRA's scale, which is `[positions, rank]`.
    fn adapter_input(&mut self, module: &str, x: TensorId) -> Result<TensorId> {
        if !self.adapter_inputs.contains_key(module) {
            let narrowed = self.apply_adapter_matrix(module, x, None)?;
            let scaled = ops::scale(&mut self.graph, narrowed, self.config.lora_scale())?;
            self.adapter_inputs.insert(module.into(), scaled);
        }
        Ok(self.adapter_inputs[module])
    }

    fn apply_adapter_matrix(
        &mut self,
        module: &str,
        x: TensorId,
        residual: Option<TensorId>,
    ) -> Result<TensorId> {
        let weight = self.register(&format!("{module}.weight"))?;
        Linear::new(weight, None).with_residual(residual).apply(&mut self.graph, module, x)
    }

    /// Registers the weight of an embedding or of the head.
    fn table(&mut self, component: &Component) -> Result<Weight> {
        let weight = self.matrix(component)?;
        weight.set_purpose(&mut self.graph, Purpose::Vocabulary);
        Ok(weight)
    }

    /// Registers the weight of a component that must have one.
    fn matrix(&mut self, component: &Component) -> Result<Weight> {
        Ok(self.optional(&component.weight)?.expect("only a norm can be without a weight"))
    }

    /// Registers a parameter, if there is one.
    fn optional(&mut self, parameter: &Option<Parameter>) -> Result<Option<Weight>> {
        parameter.as_ref().map(|parameter| self.register(&parameter.name)).transpose()
    }

    fn register(&mut self, name: &str) -> Result<Weight> {
        let parameter =
            self.parameters.remove(name).expect("the config lists each parameter, and it is used once");
        self.graph.parameter(parameter)
    }
}
