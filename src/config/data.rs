//! The `[data]` table.

use std::path::PathBuf;

use super::declare::{choices, table};

choices! {
    DataFormat { Lines, Stream }
}

table!(Data {
    path: Option<PathBuf> = None,
    format: DataFormat = DataFormat::Lines,
});
