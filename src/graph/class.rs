//! The two ways in which tensors are grouped to share a fixed-point format: by class and by kind.

/// What a tensor holds. A tensor has the format of its class, unless it was given a format of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// The precise copy of a weight, to which updates are added.
    MasterWeights,
    /// A weight as the forward and backward passes multiply it.
    Weights,
    Activations,
    /// The gradient of an activation.
    Gradients,
    /// The gradient of a weight, summed over a step. Only momentum and Adam store it.
    WeightGradients,
    /// The decayed sum of a weight's gradients.
    Momentum,
    /// Adam's decayed sum of the squares of a weight's gradients.
    Variance,
}

impl Class {
    /// The classes whose tensors can be given binary points of their own. A master weight is left out, since
    /// its binary point follows that of the weight as multiplied.
    pub const KEYED: [Self; 6] = [
        Self::Weights,
        Self::Activations,
        Self::Gradients,
        Self::WeightGradients,
        Self::Momentum,
        Self::Variance,
    ];

    /// Whether only the optimizer multiplies such tensors. They may be wider than the other multipliers' inputs.
    pub(super) fn belongs_to_optimizer(self) -> bool {
        matches!(self, Self::WeightGradients | Self::Momentum | Self::Variance)
    }
}

/// The class's key in `[numerics]`. Checkpoints also have that key in the names of the optimizer's state.
impl std::fmt::Display for Class {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(match self {
            Self::MasterWeights => "master_weights",
            Self::Weights => "weights",
            Self::Activations => "activations",
            Self::Gradients => "gradients",
            Self::WeightGradients => "weight_gradients",
            Self::Momentum => "momentum",
            Self::Variance => "variance",
        })
    }
}

/// A tensor's kind is its name without the layer, the head and any other number. For example,
/// `layers.2.mlp.up` is of the kind `mlp.up`.
pub fn kind_of(name: &str) -> String {
    let is_index = |part: &&str| matches!(*part, "layers" | "heads") || part.parse::<usize>().is_ok();
    name.split('.').filter(|part| !is_index(part)).collect::<Vec<_>>().join(".")
}
