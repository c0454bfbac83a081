//! The transformer, op by op. Running its tape in reverse gives the backward pass.

use std::{collections::HashMap, mem::take};

use anyhow::Result;

use super::{
    Graph, MAX_RATE_EXPONENT, Span, TensorId,
    builder::Builder,
    ops::{
        Backward, attention::Attention, embedding::Embedding, gelu::Gelu, linear::Linear, loss, norm::Norm,
    },
    optimizer::Weight,
};
use crate::{
    config::{self, Activation, Config, Parameter},
    error::refuse,
};

pub fn build(config: &Config) -> Result<Graph> {
    let Some(vocab) = config.model.vocab else {
        refuse!("the size of the vocabulary is not known: give --data, or set model.vocab");
    };
    let parameters = config.model.parameters().into_iter().map(|each| (each.name.clone(), each)).collect();
    let mut model =
        Transformer { graph: Builder::new(config), parameters, weights: Vec::new(), tape: Vec::new() };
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

    let Builder { tensors, nodes: epilogue, tables, .. } = graph;
    let graph = Graph { tensors, prologue, forward, backward, epilogue, logits, loss, tables };
    check(config, &graph)?;
    Ok(graph)
}

struct Transformer<'a> {
    graph: Builder<'a>,
    /// Those that have no weight yet, by name.
    parameters: HashMap<String, Parameter>,
    weights: Vec<Weight>,
    tape: Vec<Box<dyn Backward>>,
}

impl Transformer<'_> {
    fn forward(&mut self, vocab: usize) -> TensorId {
        let model = &self.graph.config.model;
        let (tokens, width, vocab) = (self.graph.tokens(), Span::fixed(model.width), Span::fixed(vocab));
        let [token, position] = ["token_embedding", "position_embedding"].map(|module| self.matrix(module));
        let mut x = self.graph.activation("embedding", (tokens, width));
        self.tape.push(Box::new(Embedding { token, position, output: x }.forward(&mut self.graph)));

        if model.embedding_norm {
            x = self.norm("embedding_norm", x);
        }
        for layer in 0..model.layers {
            x = self.attention(&format!("layers.{layer}.attention"), x);
            x = self.mlp(&format!("layers.{layer}.mlp"), x);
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

    fn attention(&mut self, name: &str, x: TensorId) -> TensorId {
        let normalized = self.norm(&format!("{name}_norm"), x);
        let inputs = ["query", "key", "value"].map(|part| {
            let projection = self.linear(&format!("{name}.{part}"), normalized);
            // A key's bias adds the same to a whole row of scores. Its computed gradient would be rounding
            // error alone, which Adam follows at full speed until the scores saturate.
            self.run(Linear { bias_learns: part != "key", ..projection })
        });
        let attention = Attention::forward(&mut self.graph, name, inputs);
        let output = self.linear(&format!("{name}.output"), attention.output);
        self.tape.push(Box::new(attention));
        self.run(Linear { residual: Some(x), ..output })
    }

    fn mlp(&mut self, name: &str, x: TensorId) -> TensorId {
        let relu = self.graph.config.model.activation == Activation::Relu;
        let normalized = self.norm(&format!("{name}_norm"), x);
        let up = self.linear(&format!("{name}.up"), normalized);
        let mut hidden = self.run(Linear { relu, ..up });
        if !relu {
            let output = self.graph.activation(&format!("{name}.gelu"), self.graph.shape(hidden));
            self.tape.push(Box::new(Gelu { input: hidden, output }.forward(&mut self.graph)));
            hidden = output;
        }
        let down = self.linear(&format!("{name}.down"), hidden);
        self.run(Linear { residual: Some(x), ..down })
    }

    fn norm(&mut self, name: &str, x: TensorId) -> TensorId {
        let centers = self.graph.config.model.norm == config::Norm::LayerNorm;
        let [gain, bias] = ["weight", "bias"].map(|part| self.weight(&format!("{name}.{part}")));
        let norm = Norm::forward(&mut self.graph, name, x, centers, gain, bias);
        let output = norm.output;
        self.tape.push(Box::new(norm));
        output
    }

    /// A plain linear layer with new weights, which has not run yet.
    fn linear(&mut self, name: &str, input: TensorId) -> Linear {
        let (weight, bias) = (self.matrix(name), self.weight(&format!("{name}.bias")));
        let output = self.graph.activation(name, (self.graph.tokens(), self.graph[weight.value].rows));
        Linear { input, weight, bias, bias_learns: true, residual: None, relu: false, output }
    }

    fn run(&mut self, linear: Linear) -> TensorId {
        self.tape.push(Box::new(linear.forward(&mut self.graph)));
        linear.output
    }

    fn matrix(&mut self, module: &str) -> Weight {
        self.weight(&format!("{module}.weight")).expect("every model has this matrix")
    }

    /// Adds the parameter of this name to the graph, if the model has it.
    fn weight(&mut self, name: &str) -> Option<Weight> {
        let weight = Weight::new(&mut self.graph, &self.parameters.remove(name)?);
        self.weights.push(weight);
        Some(weight)
    }
}

/// Refuses the settings that only the finished graph shows to be wrong.
fn check(config: &Config, graph: &Graph) -> Result<()> {
    let numerics = &config.numerics;
    let (vocab, id_bits) = (graph[graph.logits].columns.end, numerics.operand_bits());
    if vocab > 1 << id_bits {
        refuse!(
            "a vocabulary of {vocab} needs token ids of more than {id_bits} bits: \
             widen numerics.{} to {} bits, or use data with fewer symbols",
            if numerics.bits.is_some() { "bits" } else { "activations" },
            vocab.next_power_of_two().ilog2()
        );
    }
    if config.train.learning_rate > f64::from(1 << MAX_RATE_EXPONENT) {
        refuse!("train.learning_rate must be at most {}", 1 << MAX_RATE_EXPONENT);
    }
    let settable = || graph.tensors.iter().filter_map(|tensor| Some((tensor, tensor.kind.as_deref()?)));
    let by_key: HashMap<_, _> =
        settable().flat_map(|(tensor, kind)| [(kind, tensor), (&tensor.name, tensor)]).collect();
    for (key, format) in &numerics.tensors {
        let Some(tensor) = by_key.get(key.as_str()) else {
            // A preset names the optimizer's tensors, and must still work with another optimizer or op.
            if is_optional(key) {
                continue;
            }
            let kinds = settable().map(|(_, kind)| kind);
            let nearest = kinds.min_by_key(|kind| strsim::levenshtein(kind, key)).unwrap_or_default();
            refuse!(
                "numerics.tensors names {key:?}, which this model does not have: did you mean {nearest:?}?"
            );
        };
        let setting = tensor.keyed_class();
        let most = numerics.precision(setting).bits;
        if format.bits > most {
            refuse!(
                "numerics.tensors gives {key:?} {} bits, but numerics.{setting} has {most}: \
                 move its binary point and keep its width, or widen numerics.{setting}",
                format.bits
            );
        }
    }
    Ok(())
}

/// Whether `kind` is a kind of tensor that some model has.
fn is_optional(kind: &str) -> bool {
    let model = config::Model {
        vocab: Some(2),
        width: 6,
        heads: 2,
        activation: Activation::Gelu,
        norm: config::Norm::LayerNorm,
        norm_affine: true,
        final_norm: true,
        bias: true,
        ..Default::default()
    };
    let train = config::Train { optimizer: config::Optimizer::Adam, ..Default::default() };
    let fullest = build(&Config { model, train, ..Default::default() });
    fullest.is_ok_and(|graph| graph.tensors.iter().any(|tensor| tensor.kind.as_deref() == Some(kind)))
}
