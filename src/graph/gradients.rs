//! Reverse-mode automatic differentiation.
//!
//! Each op gives the builder a rule for its output's gradient. The backward pass is those rules, run in
//! reverse order. An activation that several ops read gets a part of its gradient from each, and this file
//! sums the parts.
//!
//! An *op* is a layer, such as a norm. It is made of *nodes*, which each compute one matrix: a sum, plus at most
//! one *addend*, which is either added or masks the result.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::{Addend, Builder, Finish, Node, Sum, TensorId};
use crate::error::refuse;

/// Takes the gradient of an op's output, and adds to the gradients of the op's inputs and weights.
type GradientRule = Box<dyn FnOnce(&mut Builder, TensorId) -> Result<()>>;

#[derive(Default)]
pub(super) struct Gradients {
    /// Each op's output with its rule, in the order of the forward pass.
    rules: Vec<(TensorId, GradientRule)>,
    /// The tensors that need a gradient: the weights that learn, and all that is computed from them.
    required: HashSet<TensorId>,
    /// The results of a ReLU. The gradient that is stored for such a result is already masked, so it is the
    /// gradient of the ReLU's input.
    rectified: HashSet<TensorId>,
    /// For each activation whose rule has yet to run, the tensor with the sum of its gradient's parts so far.
    sums: BTreeMap<TensorId, TensorId>,
    /// For each activation, how many tensors have been named after it. The count keeps their names apart.
    named_parts: HashMap<TensorId, usize>,
}

impl Gradients {
    /// Notes that a weight learns.
    pub fn require(&mut self, weight: TensorId) {
        self.required.insert(weight);
    }

    /// Notes whether a new node's result depends on a weight that learns, and whether it is a ReLU's.
    pub fn trace(&mut self, node: &Node) {
        if node.operands().any(|operand| self.required.contains(&operand.tensor)) {
            self.required.insert(node.out);
        }
        if node.finish == Finish::Relu {
            self.rectified.insert(node.out);
        }
    }
}

impl Builder {
    /// Gives the rule for the gradient of an op that has just written `output`.
    ///
    /// The rule gets the tensor with the gradient of `output`. It hands gradients on to the op's inputs with
    /// [`Builder::add_gradient`] or [`Builder::pass_gradient`], and to its weights with
    /// [`Weight::add_gradient`](super::Weight::add_gradient). It runs only if the loss depends on `output`,
    /// and `output` depends on a weight that learns.
    pub fn on_backward(
        &mut self,
        output: TensorId,
        rule: impl FnOnce(&mut Self, TensorId) -> Result<()> + 'static,
    ) {
        self.gradients.rules.push((output, Box::new(rule)));
    }

    /// Adds the backward pass of every op. The loss has started it, by giving an output its gradient.
    pub(super) fn run_gradient_rules(&mut self) -> Result<()> {
        while let Some((output, rule)) = self.gradients.rules.pop() {
            if let Some(gradient) = self.gradients.sums.remove(&output) {
                rule(self, gradient)?;
            }
        }
        if let Some((&stranded, _)) = self.gradients.sums.last_key_value() {
            refuse!(
                "the gradient of {} reaches no weight, since no rule takes it: call `on_backward` in the op \
                 that writes it. For a weight, use `Weight::add_gradient`",
                self[stranded].name
            );
        }
        Ok(())
    }

    /// Whether `tensor` depends on a weight that learns.
    pub fn needs_gradient(&self, tensor: TensorId) -> bool {
        self.gradients.required.contains(&tensor)
    }

    /// A new tensor for a part of the gradient of `activation`. It is for a rule that needs several nodes to
    /// write the part, and that then calls [`Builder::pass_gradient`].
    pub(crate) fn gradient_part(&mut self, activation: TensorId) -> Result<TensorId> {
        let name = self.next_part_name(activation);
        self.gradient_shaped_like(activation, &name)
    }

    /// Adds a tensor that is already written to the gradient of `activation`, if that needs a gradient.
    /// The first part of a gradient usually takes no node, since the tensor itself can stand for the sum.
    pub fn pass_gradient(&mut self, activation: TensorId, part: TensorId) -> Result<()> {
        if !self.needs_gradient(activation) {
            return Ok(());
        }
        if self.shape(part) != self.shape(activation) {
            refuse!(
                "{} cannot be a gradient of {}: their shapes differ",
                self[part].name,
                self[activation].name
            );
        }
        let Gradients { rectified, sums, .. } = &mut self.gradients;
        if !sums.contains_key(&activation) && !rectified.contains(&activation) {
            sums.insert(activation, part);
            return Ok(());
        }
        let one = self.constant(1.0);
        self.add_gradient(activation, Sum::product(part.each(), one))
    }

    /// Adds the node that adds `part` to the gradient of `activation`, if that needs a gradient.
    pub fn add_gradient(&mut self, activation: TensorId, mut part: Sum) -> Result<()> {
        if !self.needs_gradient(activation) {
            return Ok(());
        }
        let name = self.next_part_name(activation);
        let earlier_sum = self.gradients.sums.get(&activation).map(|sum| Addend::Add(sum.each()));
        let mask = self.gradients.rectified.contains(&activation).then(|| Addend::Mask(activation.each()));
        // A node has only one addend, so a part that needs both is masked by a node of its own.
        if mask.is_some() && earlier_sum.is_some() {
            let masked = self.gradient_shaped_like(activation, &format!("{name}.masked"))?;
            self.write(masked, part).with_addend(mask).add()?;
            part = Sum::product(masked.each(), self.constant(1.0));
        }
        let sum = self.gradient_shaped_like(activation, &name)?;
        self.gradients.sums.insert(activation, sum);
        self.write(sum, part).with_addend(earlier_sum.or(mask)).add()
    }

    /// The activation's own name the first time, and then that name with `.1`, `.2` and so on.
    fn next_part_name(&mut self, activation: TensorId) -> String {
        let name = &self.tensors[activation.0].name;
        let count = self.gradients.named_parts.entry(activation).or_default();
        let part_name = if *count == 0 { name.clone() } else { format!("{name}.{count}") };
        *count += 1;
        part_name
    }

    fn gradient_shaped_like(&mut self, activation: TensorId, name: &str) -> Result<TensorId> {
        let gradient = self.gradient(name, self.shape(activation))?;
        self.set_purpose(gradient, self[activation].purpose);
        Ok(gradient)
    }
}
