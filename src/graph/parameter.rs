//! The description of a parameter, from which a builder makes its tensors.

/// A matrix or a vector of a model's weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    /// The name in a checkpoint, which is also the name in the PyTorch reference model's `state_dict`.
    pub(crate) name: String,
    /// `[rows, columns]` for a matrix, and `[length]` for a bias or a gain. As in PyTorch, the matrix of a
    /// linear layer is `[outputs, inputs]`.
    pub(crate) shape: Vec<usize>,
    pub(crate) init: Init,
    /// A frozen parameter keeps its first values, and gets no gradient.
    pub(crate) is_frozen: bool,
}

/// How a parameter's first values are drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// From a normal distribution around zero. Its standard deviation is `train.init_deviation`.
    Normal,
    /// Uniformly, between minus this bound and this bound.
    Uniform(f64),
    Ones,
    Zeros,
}

impl Parameter {
    /// A parameter that learns. `shape` is `[length]` for a vector, or `[rows, columns]`.
    pub fn new(name: impl Into<String>, shape: &[usize], init: Init) -> Self {
        Self { name: name.into(), shape: shape.into(), init, is_frozen: false }
    }

    pub(crate) fn is_matrix(&self) -> bool {
        self.shape.len() == 2
    }

    /// The number of its values.
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }
}
