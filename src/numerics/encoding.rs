//! How a tensor's values are held, in either arithmetic.

use std::fmt;

use super::{Format, mx::Storage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Fixed(Format),
    Mx(Storage),
}

impl fmt::Display for Encoding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(format) => format.fmt(formatter),
            Self::Mx(storage) => formatter.pad(match storage {
                Storage::Bf16 => "BF16",
                Storage::Float32 | Storage::Factor => "FP32",
                Storage::Blocks(_) => "blocks",
                Storage::Id => "ids",
            }),
        }
    }
}

impl From<Format> for Encoding {
    fn from(format: Format) -> Self {
        Self::Fixed(format)
    }
}

impl From<Storage> for Encoding {
    fn from(storage: Storage) -> Self {
        Self::Mx(storage)
    }
}
