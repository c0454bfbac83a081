//! Weights, where their gradients go, and the updates at the ends of a step.

use super::{
    Finish, Input, Node, Power, Role, Span, Sum, TensorId, Term, builder::Builder, feed::PEAK_DECAY,
    gradient_scale,
};
use crate::{
    config::{Class, Optimizer, Parameter},
    numerics::{Format, Rounding, SCALE_FRACTION_BITS},
};

const MULTIPLIED: &str = "multiplied.";

/// The name of the weight that a tensor is the multiplied copy of, or else its own.
pub fn source_of(name: &str) -> &str {
    name.strip_prefix(MULTIPLIED).unwrap_or(name)
}

#[derive(Clone, Copy, Debug)]
pub struct Weight {
    master: TensorId,
    /// What the passes read: `master` itself where it can serve, or a copy made at the start of a step.
    pub value: TensorId,
    /// The step's gradient. Plain SGD has none: it adds each example's straight to `master`.
    gradient: Option<TensorId>,
    pub learns: bool,
}

impl Weight {
    pub fn new(graph: &mut Builder, parameter: &Parameter) -> Self {
        let (name, is_vector) = (&*parameter.name, parameter.shape.len() == 1);
        let rows = if is_vector { 1 } else { parameter.shape[0] };
        let shape = (Span::fixed(rows), Span::fixed(parameter.len() / rows));
        let (numerics, train) = (&graph.config.numerics, &graph.config.train);
        if parameter.is_frozen {
            let value = graph.settable(name, shape, Class::Weights);
            graph[value].role = Role::Frozen;
            return Self { master: value, value, gradient: None, learns: false };
        }
        let multiplied = numerics.format_of(name, Class::Weights);
        // The master's binary point moves with that of the multiplied weight.
        let [masters, weights] = [Class::MasterWeights, Class::Weights].map(|class| numerics.format(class));
        let stored =
            Format { fraction: masters.fraction + weights.integer() - multiplied.integer(), ..masters };

        let master = graph.settable(name, shape, Class::MasterWeights);
        graph[master].format = stored;
        graph[master].role = Role::Parameter(parameter.init);
        graph[master].is_vector = is_vector;
        if stored.fraction > multiplied.fraction {
            graph[master].zero = -multiplied.unit() / 2.0;
        }

        let is_sgd = train.optimizer == Optimizer::Sgd;
        let value = if stored != multiplied || train.changes_weights_while_read() {
            let copy = graph.derived(&format!("{MULTIPLIED}{name}"), shape, multiplied, Class::Weights);
            graph[copy].role = Role::Step;
            copy
        } else {
            master
        };
        let gradient = (!is_sgd).then(|| {
            let gradient = graph.settable(&format!("gradient.{name}"), shape, Class::WeightGradients);
            graph[gradient].role = Role::Step;
            gradient
        });
        graph.require_gradient(value);
        Self { master, value, gradient, learns: true }
    }

    /// Adds one example's part of the gradient of a weight that learns. No later node of the example may read the weight.
    pub fn add_gradient<'g>(self, graph: &'g mut Builder, reader: &str, part: Sum) -> &'g mut Node {
        let (total, part) = match self.gradient {
            Some(gradient) => (gradient, part),
            None => (self.master, Sum { by_rate: true, ..part.negated() }),
        };
        graph.write(total, part).plus(total.each()).part(reader)
    }

    pub fn begin_step(self, graph: &mut Builder) {
        if self.value != self.master {
            graph.write(self.value, None).plus(self.master.each()).rounded(Rounding::Floor);
        }
        if let Some(gradient) = self.gradient {
            graph.write(gradient, None).rounded(Rounding::Floor).part("clear");
        }
    }

    /// Updates all of `weights`.
    pub fn end_step(graph: &mut Builder, weights: &[Self]) {
        let gradients =
            gradient_scale::prepare(graph, weights.iter().filter_map(|weight| weight.gradient).collect());
        let mut gradients = gradients.into_iter();
        for weight in weights {
            weight.update(graph, weight.gradient.and_then(|_| gradients.next()));
        }
    }

    fn update(self, graph: &mut Builder, gradient: Option<TensorId>) {
        let train = &graph.config.train;
        if train.weight_decay > 0.0 && !graph[self.master].is_vector {
            self.decay(graph);
        }
        let Some(gradient) = gradient else { return };
        let direction = match train.optimizer {
            Optimizer::Adam => self.adam(graph, gradient),
            _ => self.momentum(graph, gradient, train.momentum),
        };
        let step = Sum::product(direction.each(), graph.input(Input::Rate).scalar()).negated();
        graph.write(self.master, Sum { by_rate: true, ..step }).plus(self.master.each()).part("update");
    }

    /// `master -= learning_rate * weight_decay * weight`.
    fn decay(self, graph: &mut Builder) {
        let train = &graph.config.train;
        let peak = libm::log2((train.learning_rate * train.weight_decay).max(f64::MIN_POSITIVE));
        let exponent = peak.floor().max(-64.0);
        // The schedule's factor arrives as a logarithm, and the peak's fraction of an octave joins it.
        let amount = graph.derived(
            &format!("decay.{}", graph[self.master].name),
            (Span::ONE, Span::ONE),
            graph.tables.log_format(),
            Class::Activations,
        );
        let schedule = Sum::product(graph.input(Input::Decay).scalar(), graph.constant(1.0));
        let rest = graph.constant_in((peak - exponent).max(-8.0), graph.tables.log_format());
        graph.write(amount, schedule).plus(rest).quiet();

        let share = Sum::of(Term::Scale, self.value.each(), amount.scalar());
        let share = share.negated().times_power_of_two(exponent as i32 - PEAK_DECAY);
        graph.write(self.master, share).plus(self.master.each()).part("decay");
    }

    fn state(self, graph: &mut Builder, class: Class) -> TensorId {
        let name = format!("optimizer.{class}.{}", graph[self.master].name);
        let state = graph.settable(&name, graph.shape(self.master), class);
        graph[state].role = Role::OptimizerState;
        state
    }

    /// `state *= beta`, as `state -= (1 - beta) * state`, whose small constant is the more precise.
    fn forget(graph: &mut Builder, state: TensorId, beta: f64) {
        let share = Sum::product(state.each(), graph.constant(1.0 - beta)).negated();
        graph.write(state, share).plus(state.each()).part("forget");
    }

    /// `momentum = beta * momentum + gradient`.
    fn momentum(self, graph: &mut Builder, gradient: TensorId, beta: f64) -> TensorId {
        let momentum = self.state(graph, Class::Momentum);
        let bits = graph.config.numerics.weight_gradients.bits.max(graph.config.numerics.operand_bits());
        let beta = graph.constant_in(beta, Format::holding(1.0, bits));
        graph.write(momentum, Sum::product(momentum.each(), beta)).plus(gradient.each());
        momentum
    }

    /// `momentum / sqrt(variance)`. Both are decayed sums, which the rate corrects for.
    fn adam(self, graph: &mut Builder, gradient: TensorId) -> TensorId {
        let (train, shape) = (&graph.config.train, graph.shape(self.master));
        let name = graph[self.master].name.clone();
        let momentum = self.momentum(graph, gradient, train.beta1);
        let variance = self.state(graph, Class::Variance);
        Self::forget(graph, variance, train.beta2);
        graph.write(variance, Sum::product(gradient.each(), gradient.each())).plus(variance.each());

        // The largest variance gets the lowest logarithm, which leaves it 32 octaves.
        let input = graph[variance].format;
        let offset = input.integer().div_euclid(2) - SCALE_FRACTION_BITS as i32;
        let scale =
            graph.derived(&format!("adam.scale.{name}"), shape, graph.tables.log_format(), Class::Variance);
        let finish = Finish::Log { input, power: Power::HalfWithEpsilon, offset: offset.into() };
        // A small variance often rounds to nothing, and dividing by that would give a step of full size.
        let one = graph.constant(1.0);
        let half_unit = Sum::product(one, one).times_power_of_two(-input.fraction - 1);
        graph.write(scale, half_unit).plus(variance.each()).finished(finish);

        // By Cauchy-Schwarz, the most that the quotient can be.
        let bound = (1.0 - train.beta1.powi(2) / train.beta2).max(1.0 / 256.0).sqrt().recip();
        let direction =
            graph.derived(&format!("adam.{name}"), shape, Format::holding(bound, 16), Class::Momentum);
        let quotient = Sum::of(Term::Scale, momentum.each(), scale.each()).times_power_of_two(-offset);
        graph.write(direction, quotient).rounded(Rounding::Nearest).quiet();
        direction
    }
}
