//! Reads and writes safetensors files without rounding any value.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{BufReader, Read},
};

use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, json};

use crate::{
    files::Contents,
    numerics::{Tensors, Values},
};

pub(super) const DAMAGED: &str = "it is cut short, damaged, or not a safetensors file";
/// The limit that the safetensors format sets.
const MAX_HEADER_BYTES: u64 = 100_000_000;

#[derive(Default)]
pub struct TensorFile {
    pub metadata: BTreeMap<String, String>,
    pub shapes: BTreeMap<String, Vec<usize>>,
    pub values: Tensors,
}

/// The contents of a file, whose tensors become bytes only as it is written.
#[derive(Clone)]
pub struct EncodedFile {
    /// The bytes before the first tensor.
    start: Vec<u8>,
    /// Each tensor with its type, which is F32 or F64.
    tensors: Vec<(Dtype, Values)>,
}

impl EncodedFile {
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.byte_count() as usize);
        self.pieces().for_each(|piece| bytes.extend_from_slice(&piece));
        bytes
    }
}

/// A file of any other kind, which has no tensors.
impl From<Vec<u8>> for EncodedFile {
    fn from(start: Vec<u8>) -> Self {
        Self { start, tensors: Vec::new() }
    }
}

impl Contents for EncodedFile {
    fn byte_count(&self) -> u64 {
        let tensors = self.tensors.iter().map(|(dtype, values)| element_bytes(*dtype) * values.len());
        (self.start.len() + tensors.sum::<usize>()) as u64
    }

    fn pieces(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let tensors = self.tensors.iter().flat_map(|(dtype, values)| {
            values.chunk_ranges(1).map(move |range| match dtype {
                Dtype::F32 => {
                    let elements = Vec::from_iter(values.read(range).iter().map(|value| value.to_le_bytes()));
                    elements.into_flattened().into()
                }
                _ => range.flat_map(|index| values.get(index).to_le_bytes()).collect(),
            })
        });
        [Cow::from(&self.start)].into_iter().chain(tensors)
    }
}

pub(super) fn element_bytes(dtype: Dtype) -> usize {
    dtype.bitsize() / u8::BITS as usize
}

/// A file of `tensors`, each a name, a shape and values. A tensor is F32 if that holds its values
/// exactly, and otherwise F64.
///
/// The `safetensors` crate orders metadata at random. The header is written here so that equal checkpoints have
/// equal bytes.
pub fn encode<'a>(
    metadata: &[(&str, String)],
    tensors: impl Iterator<Item = (&'a str, &'a [usize], &'a Values)>,
) -> EncodedFile {
    let dtype_of = |values: &Values| if values.fits_single() { Dtype::F32 } else { Dtype::F64 };
    let mut tensors =
        Vec::from_iter(tensors.map(|(name, shape, values)| (dtype_of(values), name, shape, values)));
    // With the F64 tensors first, every tensor starts at a multiple of its element's size.
    tensors.sort_by_key(|&(dtype, name, ..)| (dtype == Dtype::F32, name));
    let mut header = Map::new();
    header.insert("__metadata__".into(), metadata.iter().cloned().collect());
    let mut end = 0;
    for &(dtype, name, shape, values) in &tensors {
        let offsets = [end, end + element_bytes(dtype) * values.len()];
        header.insert(name.into(), json!({ "dtype": dtype, "shape": shape, "data_offsets": offsets }));
        end = offsets[1];
    }
    let mut header = serde_json::Value::from(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');

    EncodedFile {
        start: [&(header.len() as u64).to_le_bytes(), &header[..]].concat(),
        tensors: tensors.into_iter().map(|(dtype, _, _, values)| (dtype, values.clone())).collect(),
    }
}

/// Reads the metadata, and none of the tensors.
pub fn read_metadata(file: impl Read) -> Result<BTreeMap<String, String>> {
    #[derive(Deserialize)]
    struct Header {
        #[serde(rename = "__metadata__")]
        metadata: Option<BTreeMap<String, String>>,
    }
    let (header, _): (Header, _) = read_header(file)?;
    Ok(header.metadata.unwrap_or_default())
}

/// The file's header, and the place where the bytes of its tensors start.
pub(super) fn read_header<Header: DeserializeOwned>(mut file: impl Read) -> Result<(Header, u64)> {
    let mut length = [0; size_of::<u64>()];
    file.read_exact(&mut length).ok().context(DAMAGED)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= MAX_HEADER_BYTES, DAMAGED);
    let header = serde_json::from_reader(BufReader::new(file.take(length))).ok().context(DAMAGED)?;
    Ok((header, size_of::<u64>() as u64 + length))
}

/// Reads the metadata, and the tensors whose names `is_wanted` accepts.
pub fn decode(bytes: &[u8], is_wanted: impl Fn(&str) -> bool) -> Result<TensorFile> {
    let metadata = read_metadata(bytes)?;
    let mut file = TensorFile { metadata, ..TensorFile::default() };
    for (name, view) in
        SafeTensors::deserialize(bytes).ok().context(DAMAGED)?.iter().filter(|(name, _)| is_wanted(name))
    {
        let values = values_of(name, view.dtype(), view.data())?;
        ensure!(values.is_finite(), not_finite(name));
        file.shapes.insert(name.into(), view.shape().into());
        file.values.insert(name.into(), values);
    }
    Ok(file)
}

/// The values that `data` holds, which is all or a part of the tensor called `name`.
pub(super) fn values_of(name: &str, dtype: Dtype, data: &[u8]) -> Result<Values> {
    Ok(match dtype {
        Dtype::F16 => as_f32(data, |bytes| f16::from_le_bytes(bytes).to_f32()),
        Dtype::BF16 => as_f32(data, |bytes| bf16::from_le_bytes(bytes).to_f32()),
        Dtype::F32 => as_f32(data, f32::from_le_bytes),
        Dtype::F64 => data.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect(),
        other => bail!("its tensor {name} is {other:?}, and only F16, BF16, F32 and F64 are read"),
    })
}

pub(super) fn not_finite(name: &str) -> String {
    format!("its tensor {name} holds NaN or infinity: training diverged")
}

/// Converts elements of `BYTES` bytes each to f32.
fn as_f32<const BYTES: usize>(data: &[u8], convert: impl Fn([u8; BYTES]) -> f32) -> Values {
    Vec::from_iter(data.as_chunks().0.iter().copied().map(convert)).into()
}
