//! The contents of a file that is to be written. Those of a large model are made a piece at a time, so that they are
//! never all in memory.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

pub trait Contents {
    fn byte_count(&self) -> u64;

    /// The bytes in order. Every call gives the same ones.
    fn pieces(&self) -> impl Iterator<Item = Cow<'_, [u8]>>;

    /// The hash of the bytes, in hexadecimal.
    fn sha256(&self) -> String {
        super::hex(&self.pieces().fold(Sha256::new(), Sha256::chain_update).finalize())
    }
}

impl<Bytes: AsRef<[u8]>> Contents for Bytes {
    fn byte_count(&self) -> u64 {
        self.as_ref().len() as u64
    }

    fn pieces(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        std::iter::once(self.as_ref().into())
    }
}
