//! Adds tensors and nodes to a growing graph.

use super::{
    Addend, Axis, Causal, Finish, Input, Node, Operand, Pattern, Role, Span, Sum, Tensor, TensorId, Term,
    UsefulWork, gradients::Gradients,
};
use crate::{
    config::{Class, Config, Optimizer, kind_of},
    numerics::{Format, Rounding, Tables},
};

pub struct Builder<'a> {
    pub config: &'a Config,
    pub tables: Tables,
    pub tensors: Vec<Tensor>,
    /// The section that is being built.
    pub nodes: Vec<Node>,
    pub(super) gradients: Gradients,
    pub(super) useful: UsefulWork,
    /// The inputs and the constants, of which each is made once.
    shared: Vec<TensorId>,
}

impl Sum {
    pub fn of(term: Term, a: Operand, b: Operand) -> Self {
        Self { term, a, b, depth: Span::ONE, negate: false, exponent: 0, by_rate: false }
    }

    pub(super) fn product(a: Operand, b: Operand) -> Self {
        Self::of(Term::Product, a, b)
    }

    pub(super) fn over(self, depth: Span) -> Self {
        Self { depth, ..self }
    }

    pub(super) fn negated(self) -> Self {
        Self { negate: true, ..self }
    }

    pub(super) fn times_power_of_two(self, exponent: i32) -> Self {
        Self { exponent, ..self }
    }
}

impl Node {
    pub(super) fn plus(&mut self, addend: impl Into<Option<Operand>>) -> &mut Self {
        self.addend = addend.into().map(Addend::Add);
        self
    }

    pub(super) fn causal(&mut self, enabled: bool, key: Axis, query: Axis) -> &mut Self {
        self.causal = enabled.then_some(Causal { key, query });
        self
    }

    pub(super) fn rounded(&mut self, rounding: Rounding) -> &mut Self {
        self.rounding = rounding;
        self
    }

    pub(super) fn finished(&mut self, finish: Finish) -> &mut Self {
        self.finish = finish;
        if matches!(finish, Finish::Log { .. }) { self.rounded(Rounding::Floor) } else { self }
    }

    pub(super) fn quiet(&mut self) -> &mut Self {
        self.quiet = true;
        self
    }

    /// Tells apart several nodes that write one tensor.
    pub(super) fn part(&mut self, suffix: &str) -> &mut Self {
        self.name = format!("{}.{suffix}", self.name);
        self
    }
}

impl<'a> Builder<'a> {
    pub fn new(config: &'a Config) -> Self {
        let tables = Tables::new(config.numerics.operand_bits());
        let (tensors, nodes, gradients, useful, shared) = Default::default();
        Self { config, tables, tensors, nodes, gradients, useful, shared }
    }

    pub fn tokens(&self) -> Span {
        Span { start: 0, end: self.config.model.context, per_token: true }
    }

    /// The width of statistics that are added but never multiplied.
    pub fn word_bits(&self) -> u32 {
        self.config.numerics.word_bits(self.config.train.optimizer != Optimizer::Sgd)
    }

    /// A tensor whose format follows from the key of `class`, and has no key of its own.
    pub fn derived(&mut self, name: &str, shape: Shape, format: Format, class: Class) -> TensorId {
        let (rows, columns) = shape;
        let role = if rows.per_token && columns.per_token { Role::Scores } else { Role::Temporary };
        let name = name.to_owned();
        let tensor =
            Tensor { name, rows, columns, format, role, kind: None, class, zero: 0.0, is_vector: false };
        self.tensors.push(tensor);
        TensorId(self.tensors.len() - 1)
    }

    /// A tensor whose format is that of its class, unless `[numerics.tensors]` names it or its kind.
    pub fn settable(&mut self, name: &str, shape: Shape, class: Class) -> TensorId {
        let id = self.derived(name, shape, self.config.numerics.format_of(name, class), class);
        self[id].kind = Some(kind_of(name));
        id
    }

    pub fn activation(&mut self, name: &str, shape: Shape) -> TensorId {
        self.settable(name, shape, Class::Activations)
    }

    /// A tensor of the backward pass, called `gradient.` and `name`.
    pub fn gradient(&mut self, name: &str, shape: Shape) -> TensorId {
        self.settable(&format!("gradient.{name}"), shape, Class::Gradients)
    }

    /// A vector with one element a position, in the log format.
    pub fn logarithms(&mut self, name: &str) -> TensorId {
        self.derived(name, (Span::ONE, self.tokens()), self.tables.log_format(), Class::Activations)
    }

    /// A tensor of values from 0 to 1.
    pub fn fractions(&mut self, name: &str, shape: Shape, bits: u32) -> TensorId {
        self.derived(name, shape, Format::q(1, bits as i32 - 1), Class::Activations)
    }

    /// For results whose mean matters more than each one: stochastic, if the chip has the noise for it.
    pub fn unbiased_rounding(&self) -> Rounding {
        if self.config.numerics.has_noise() { Rounding::Stochastic } else { Rounding::Nearest }
    }

    /// A vector with one element a position, a word wide, with `extra` more integer bits than `like`.
    pub fn statistic(&mut self, name: &str, like: TensorId, extra: i32) -> TensorId {
        let bits = self.word_bits();
        let format = Format { bits, fraction: bits as i32 - self[like].format.integer() - extra };
        self.derived(name, (Span::ONE, self.tokens()), format, self[like].class)
    }

    pub fn input(&mut self, input: Input) -> TensorId {
        let bits = self.config.numerics.operand_bits();
        let id_bits = if self.config.has_wide_ids() { self.word_bits() } else { bits };
        let (ids, factor) = (Format { bits: id_bits, fraction: 0 }, Format::holding(1.0, bits));
        let (name, columns, format) = match input {
            Input::Tokens => ("tokens", self.tokens(), ids),
            Input::Targets => ("targets", self.tokens(), ids),
            Input::TargetWeights => ("target_weights", self.tokens(), factor),
            Input::Rate => ("rate", Span::ONE, factor),
            Input::Decay => ("decay", Span::ONE, self.tables.log_format()),
            Input::Share => ("share", Span::fixed(2), self.tables.log_format()),
        };
        self.shared(name, (Span::ONE, columns), format, Role::Input(input))
    }

    /// A constant at the full precision of an operand.
    pub fn constant(&mut self, value: f64) -> Operand {
        let magnitude = if value == 0.0 { 1.0 } else { value.abs() };
        self.constant_in(value, Format::holding(magnitude, self.config.numerics.operand_bits()))
    }

    pub fn constant_in(&mut self, value: f64, format: Format) -> Operand {
        self.shared(&format!("constant({value:.5})"), (Span::ONE, Span::ONE), format, Role::Constant(value))
            .scalar()
    }

    /// The one tensor with this pattern, wherever it is asked for.
    pub fn pattern(&mut self, name: &str, shape: Shape, pattern: Pattern) -> TensorId {
        let format = match pattern {
            Pattern::Swap { .. } | Pattern::Repeat { .. } => Format::q(8, 0),
            Pattern::Cosines { .. } | Pattern::Sines { .. } => {
                Format::holding(1.0, self.config.numerics.operand_bits())
            }
        };
        self.shared(name, shape, format, Role::Pattern(pattern))
    }

    /// A tensor with the shape, the format and the class of `other`.
    pub fn like(&mut self, name: &str, other: TensorId) -> TensorId {
        self.derived(name, self.shape(other), self[other].format, self[other].class)
    }

    fn shared(&mut self, name: &str, shape: Shape, format: Format, role: Role) -> TensorId {
        let existing =
            self.shared.iter().copied().find(|&id| self[id].role == role && self[id].format == format);
        existing.unwrap_or_else(|| {
            let id = self.derived(name, shape, format, Class::Activations);
            self.shared.push(id);
            self[id].role = role;
            id
        })
    }

    /// Adds the node that writes all of `out`, rounded as that class of tensor is.
    pub fn write(&mut self, out: TensorId, sum: impl Into<Option<Sum>>) -> &mut Node {
        let (tensor, numerics) = (&self.tensors[out.0], &self.config.numerics);
        let rounding = match tensor.class {
            Class::Activations | Class::Weights => Rounding::Nearest,
            Class::Gradients | Class::WeightGradients => numerics.gradient_rounding,
            _ => numerics.update_rounding,
        };
        self.nodes.push(Node {
            name: tensor.name.clone(),
            out,
            rows: tensor.rows,
            columns: tensor.columns,
            causal: None,
            sum: sum.into(),
            addend: None,
            rounding,
            finish: Finish::Plain,
            quiet: false,
        });
        let last = self.nodes.len() - 1;
        &mut self.nodes[last]
    }

    pub fn shape(&self, id: TensorId) -> Shape {
        (self[id].rows, self[id].columns)
    }
}

/// Rows and columns.
pub type Shape = (Span, Span);

impl std::ops::Index<TensorId> for Builder<'_> {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

impl std::ops::IndexMut<TensorId> for Builder<'_> {
    fn index_mut(&mut self, id: TensorId) -> &mut Tensor {
        &mut self.tensors[id.0]
    }
}
