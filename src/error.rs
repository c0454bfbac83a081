//! The kinds of failure that the exit status tells apart.

/// Wrap one in an `anyhow::Error`; context may be added on the way up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// A mismatch, a hang or a failed sign-off.
    #[error("{0}")]
    Check(String),
    /// Bad usage, config or data.
    #[error("{0}")]
    Input(String),
    /// An outside tool is missing or broke.
    #[error("{0}")]
    Tool(String),
    /// Ctrl-C.
    #[error("{0}")]
    Interrupted(String),
}

impl Failure {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Check(_) => 1,
            Self::Input(_) => 2,
            Self::Tool(_) => 3,
            Self::Interrupted(_) => 130,
        }
    }
}

/// Returns early with a [`Failure::Input`]. Name the cause and the fix.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Failure::Input(format!($($message)*)).into())
    };
}
pub(crate) use refuse;
