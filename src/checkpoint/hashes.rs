//! The checksum that detects a damaged checkpoint, and the hash that identifies a model's weights.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::format::OPTIMIZER_PREFIX;
use crate::{
    files,
    numerics::{Tensors, Values},
};

/// The hash of the model's weights in name order, as little-endian f64. Optimizer state is left out.
pub fn weights_sha256(tensors: &Tensors) -> String {
    let mut hash = Sha256::new();
    for (_, values) in tensors.iter().filter(|(name, _)| !name.starts_with(OPTIMIZER_PREFIX)) {
        for_bytes_of(values, |bytes| hash.update(bytes));
    }
    files::hex(&hash.finalize())
}

/// A CRC-32 of the metadata and the tensors, each in name order, so that it does not depend on the file's layout.
pub(super) fn checksum<'a>(metadata: impl Iterator<Item = (&'a str, &'a str)>, tensors: &Tensors) -> String {
    let mut crc = crc32fast::Hasher::new();
    for (key, text) in BTreeMap::from_iter(metadata) {
        crc.update(format!("{key}\0{text}\0").as_bytes());
    }
    for (name, values) in tensors {
        crc.update(format!("{name}\0").as_bytes());
        for_bytes_of(values, |bytes| crc.update(bytes));
    }
    format!("{:08x}", crc.finalize())
}

/// Calls `take` with the values as little-endian f64, a part at a time, so that a large tensor is never copied whole.
fn for_bytes_of(values: &Values, mut take: impl FnMut(&[u8])) {
    const VALUES_AT_ONCE: usize = 1024;
    let mut values = values.iter().map(f64::to_le_bytes);
    while values.len() > 0 {
        take(Vec::from_iter(values.by_ref().take(VALUES_AT_ONCE)).as_flattened());
    }
}
