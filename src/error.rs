//! The kinds of failure that the exit status tells apart.

/// An error whose kind decides the program's exit status. It is returned inside an `anyhow::Error`, to which callers
/// may add context.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The work ran, and its result is wrong: the chip disagrees with its model in software, the chip hangs, a run
    /// diverges, or a layout fails its sign-off.
    #[error("{0}")]
    Check(String),
    /// The command line, the config or the data is at fault.
    #[error("{0}")]
    Input(String),
    /// An outside tool is missing, or failed.
    #[error("{0}")]
    Tool(String),
    /// The user stopped the run, as with Ctrl-C.
    #[error("{0}")]
    Interrupted(String),
}

impl Failure {
    /// The status for an interruption is the one that shells use: 128 plus the number of SIGINT.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Check(_) => 1,
            Self::Input(_) => 2,
            Self::Tool(_) => 3,
            Self::Interrupted(_) => 130,
        }
    }
}

/// Returns early with a [`Failure::Input`]. The message should name the cause and the fix.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Failure::Input(format!($($message)*)).into())
    };
}
pub(crate) use refuse;
