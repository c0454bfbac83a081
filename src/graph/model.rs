//! The transformer, op by op. Running its tape in reverse gives the backward pass.

use std::{collections::HashMap, mem::take};

use anyhow::Result;

use super::{
    Graph, Span, TensorId,
    builder::Builder,
    check::check,
    ops::{
        Backward, attention::Attention, embedding::Embedding, gelu::Gelu, heads::Repeated, linear::Linear,
        loss, norm::Norm, rotary::Rotary, scaled::Scaled, swiglu::Swiglu,
    },
    optimizer::Weight,
};
use crate::{
    config::{self, Activation, Adapter, Config, ModelKind, Parameter, Positions, Projection},
    error::refuse,
};

pub fn build(config: &Config) -> Result<Graph> {
    let Some(vocab) = config.model.vocab else {
        refuse!("the size of the vocabulary is not known: give --data, or set model.vocab");
    };
    config.check_names()?;
    let mut model = Transformer {
        graph: Builder::new(config),
        parameters: config.parameters().into_iter().map(|each| (each.name.clone(), each)).collect(),
        adapters: config.adapters(),
        narrowed: HashMap::new(),
        weights: Vec::new(),
        tape: Vec::new(),
    };
    let logits = model.forward(vocab);
    let Transformer { mut graph, weights, tape, .. } = model;
    let forward = take(&mut graph.nodes);
    graph.trace_forward(&forward);

    let loss = loss::cross_entropy(&mut graph, logits);
    for op in tape.iter().rev() {
        if graph.needs_gradient(op.output()) {
            op.backward(&mut graph);
        }
    }
    let backward = take(&mut graph.nodes);

    weights.iter().for_each(|weight| weight.begin_step(&mut graph));
    let prologue = take(&mut graph.nodes);
    Weight::end_step(&mut graph, &weights);

    let Builder { tensors, nodes: epilogue, tables, useful, .. } = graph;
    let is_causal = config.model.kind == ModelKind::Decoder;
    let graph =
        Graph { tensors, prologue, forward, backward, epilogue, logits, loss, tables, is_causal, useful };
    check(config, &graph)?;
    Ok(graph)
}

struct Transformer<'a> {
    graph: Builder<'a>,
    /// Those that have no weight yet, by name.
    parameters: HashMap<String, Parameter>,
    adapters: Vec<Adapter>,
    /// The scaled result of each adapter's first matrix, by its module.
    narrowed: HashMap<String, TensorId>,
    /// Those that learn.
    weights: Vec<Weight>,
    tape: Vec<Box<dyn Backward>>,
}

impl Transformer<'_> {
    fn forward(&mut self, vocab: usize) -> TensorId {
        let model = &self.graph.config.model;
        let (tokens, width, vocab) = (self.graph.tokens(), Span::fixed(model.width), Span::fixed(vocab));
        let (token, position) = (self.matrix("token_embedding"), self.weight("position_embedding.weight"));
        let output = self.graph.activation("embedding", (tokens, width));
        let mut x = self.record(|graph| Embedding { token, position, output }.forward(graph));

        if model.embedding_norm {
            x = self.norm("embedding_norm", x);
        }
        for layer in 0..model.layers {
            x = self.attention(layer, x);
            x = self.mlp(layer, x);
        }
        if model.final_norm {
            x = self.norm("final_norm", x);
        }

        let weight = self.weight("head.weight").unwrap_or(token);
        let output = self.graph.activation("logits", (tokens, vocab));
        self.run(Linear {
            input: x,
            weight,
            bias: None,
            bias_learns: false,
            residual: None,
            relu: false,
            output,
        })
    }

    fn attention(&mut self, layer: usize, x: TensorId) -> TensorId {
        let (model, name) = (&self.graph.config.model, format!("layers.{layer}.attention"));
        let is_rotary = model.positions == Positions::Rotary;
        let normalized = self.norm(&format!("{name}_norm"), x);
        let inputs = [Projection::Query, Projection::Key, Projection::Value].map(|part| {
            let linear = self.projection(layer, part, normalized, None);
            // Unless it is turned, a key's bias adds the same to a whole row of scores. Its computed gradient
            // would be rounding error alone, which Adam follows at full speed until the scores saturate.
            let mut result = self.run(Linear { bias_learns: part != Projection::Key || is_rotary, ..linear });
            if is_rotary && part != Projection::Value {
                result = self.record(|graph| Rotary::forward(graph, result));
            }
            if self.graph[result].columns.end < model.width {
                result = self.record(|graph| Repeated::forward(graph, result));
            }
            result
        });
        let mixed = self.record(|graph| Attention::forward(graph, &name, inputs));
        let output = self.projection(layer, Projection::Output, mixed, Some(x));
        self.run(output)
    }

    fn mlp(&mut self, layer: usize, x: TensorId) -> TensorId {
        let (activation, name) = (self.graph.config.model.activation, format!("layers.{layer}.mlp"));
        let normalized = self.norm(&format!("{name}_norm"), x);
        let mut project = |part| {
            let linear = self.projection(layer, part, normalized, None);
            self.run(Linear { relu: activation == Activation::Relu, ..linear })
        };
        let hidden = match activation {
            Activation::Relu => project(Projection::Up),
            Activation::Gelu => {
                let input = project(Projection::Up);
                let output = self.graph.activation(&format!("{name}.gelu"), self.graph.shape(input));
                self.record(|graph| Gelu { input, output }.forward(graph))
            }
            Activation::Swiglu => {
                let [gate, up] = [Projection::Gate, Projection::Up].map(project);
                self.record(|graph| Swiglu::forward(graph, &name, gate, up))
            }
        };
        let down = self.projection(layer, Projection::Down, hidden, Some(x));
        self.run(down)
    }

    /// A layer's projection, which has not run yet. Its adapter has, and is then part of its residual.
    fn projection(
        &mut self,
        layer: usize,
        part: Projection,
        input: TensorId,
        mut residual: Option<TensorId>,
    ) -> Linear {
        let adapter = self.adapters.iter().find(|each| (each.layer, each.projection) == (layer, part));
        if let Some(Adapter { down, up, .. }) = adapter.cloned() {
            let narrowed = self.narrowed(down, input);
            let linear = self.linear(&up, narrowed);
            residual = Some(self.run(Linear { residual, ..linear }));
        }
        Linear { residual, ..self.linear(&part.module(layer), input) }
    }

    fn narrowed(&mut self, module: String, input: TensorId) -> TensorId {
        if !self.narrowed.contains_key(&module) {
            let (linear, scale) = (self.linear(&module, input), self.graph.config.lora_scale());
            let narrowed = self.run(linear);
            let scaled = self.record(|graph| Scaled::forward(graph, narrowed, scale));
            self.narrowed.insert(module.clone(), scaled);
        }
        self.narrowed[&module]
    }

    fn norm(&mut self, name: &str, x: TensorId) -> TensorId {
        let centers = self.graph.config.model.norm == config::Norm::LayerNorm;
        let [gain, bias] = ["weight", "bias"].map(|part| self.weight(&format!("{name}.{part}")));
        self.record(|graph| Norm::forward(graph, name, x, centers, gain, bias))
    }

    /// A plain linear layer with new weights, which has not run yet.
    fn linear(&mut self, name: &str, input: TensorId) -> Linear {
        let (weight, bias) = (self.matrix(name), self.weight(&format!("{name}.bias")));
        let output = self.graph.activation(name, (self.graph.tokens(), self.graph[weight.value].rows));
        Linear { input, weight, bias, bias_learns: true, residual: None, relu: false, output }
    }

    fn run(&mut self, linear: Linear) -> TensorId {
        self.record(|graph| linear.forward(graph))
    }

    /// Runs an op forward, puts it on the tape, and gives its output.
    fn record<Op: Backward + 'static>(&mut self, forward: impl FnOnce(&mut Builder) -> Op) -> TensorId {
        let op = forward(&mut self.graph);
        let output = op.output();
        self.tape.push(Box::new(op));
        output
    }

    fn matrix(&mut self, module: &str) -> Weight {
        self.weight(&format!("{module}.weight")).expect("every model has this matrix")
    }

    /// Adds the parameter of this name to the graph, if the model has it.
    fn weight(&mut self, name: &str) -> Option<Weight> {
        let weight = Weight::new(&mut self.graph, &self.parameters.remove(name)?);
        self.weights.extend(weight.learns.then_some(weight));
        Some(weight)
    }
}
