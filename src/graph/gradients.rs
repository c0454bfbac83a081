//! The books of reverse-mode autodiff: which tensors need a gradient, and the sum of its parts so far.

use std::collections::{HashMap, HashSet};

use super::{Addend, Finish, Node, Sum, TensorId, builder::Builder};

#[derive(Default)]
pub struct Gradients {
    /// The weights that learn, and all that the forward pass computes from them.
    required: HashSet<TensorId>,
    /// The results of a ReLU. What is kept for one of them is the gradient of the ReLU's input.
    rectified: HashSet<TensorId>,
    /// For each activation, the sum so far of its gradient's parts, and how many were computed for it.
    sums: HashMap<TensorId, (TensorId, usize)>,
}

impl Builder<'_> {
    pub fn require_gradient(&mut self, weight: TensorId) {
        self.gradients.required.insert(weight);
    }

    /// Follows the weights that learn through the forward pass. It comes before any backward rule.
    pub fn trace_forward(&mut self, forward: &[Node]) {
        let Gradients { required, rectified, .. } = &mut self.gradients;
        for node in forward {
            if node.operands().any(|operand| required.contains(&operand.tensor)) {
                required.insert(node.out);
            }
            rectified.extend((node.finish == Finish::Relu).then_some(node.out));
        }
    }

    pub fn needs_gradient(&self, tensor: TensorId) -> bool {
        self.gradients.required.contains(&tensor)
    }

    /// The gradient of an activation that needs one. All of its readers have been differentiated.
    pub fn gradient_of(&self, activation: TensorId) -> TensorId {
        self.gradients.sums[&activation].0
    }

    /// Adds a tensor to the gradient of `activation`, if that needs one. As the first part, it costs no node.
    pub fn pass_gradient(&mut self, activation: TensorId, part: TensorId) {
        if !self.needs_gradient(activation) {
            return;
        }
        let Gradients { rectified, sums, .. } = &mut self.gradients;
        if sums.contains_key(&activation) || rectified.contains(&activation) {
            let one = self.constant(1.0);
            self.add_gradient(activation, Sum::product(part.each(), one));
        } else {
            sums.insert(activation, (part, 0));
        }
    }

    /// Adds `part` to the gradient of `activation`, if that needs one.
    pub fn add_gradient(&mut self, activation: TensorId, mut part: Sum) {
        if !self.needs_gradient(activation) {
            return;
        }
        let earlier = self.gradients.sums.get(&activation).copied();
        let (count, shape) = (earlier.map_or(0, |(_, count)| count), self.shape(activation));
        let name = match count {
            0 => self[activation].name.clone(),
            _ => format!("{}.{count}", self[activation].name),
        };
        let mask = self.gradients.rectified.contains(&activation).then(|| Addend::Mask(activation.each()));
        // A node has one addend, so a part that needs both is masked on its own.
        if mask.is_some() && earlier.is_some() {
            let (masked, one) = (self.gradient(&format!("{name}.masked"), shape), self.constant(1.0));
            self.write(masked, part).addend = mask;
            part = Sum::product(masked.each(), one);
        }
        let total = self.gradient(&name, shape);
        self.gradients.sums.insert(activation, (total, count + 1));
        self.write(total, part).addend = earlier.map(|(sum, _)| Addend::Add(sum.each())).or(mask);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{config::Config, graph::Span};

    #[test]
    fn every_part_of_a_relus_gradient_is_masked_and_summed_and_a_constant_gets_none() {
        let config = Config::default();
        let mut graph = Builder::new(&config);
        let [weight, fixed, hidden, first, second] = ["weight", "fixed", "hidden", "first", "second"]
            .map(|name| graph.activation(name, (Span::ONE, Span::ONE)));
        graph.require_gradient(weight);
        graph.write(hidden, Sum::product(weight.each(), fixed.each())).finished(Finish::Relu);
        let forward = std::mem::take(&mut graph.nodes);
        graph.trace_forward(&forward);

        for (activation, part) in [(hidden, first), (fixed, first), (hidden, second)] {
            graph.add_gradient(activation, Sum::product(part.each(), part.each()));
        }
        let [one, other, total] = &graph.nodes[..] else { panic!("{:#?}", graph.nodes) };
        assert_eq!([one.addend, other.addend], [Some(Addend::Mask(hidden.each())); 2]);
        assert_eq!(
            (total.sum.unwrap().a.tensor, total.addend),
            (other.out, Some(Addend::Add(one.out.each())))
        );
        assert_eq!(graph.gradient_of(hidden), total.out);
    }
}
