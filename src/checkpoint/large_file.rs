//! Opens a large safetensors file without holding its tensors in memory. Their values are *deferred*: each use reads
//! them from the file again, a few megabytes at a time.

use std::{
    fs::{self, File},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, tensor::Metadata};

use super::tensor_file::{DAMAGED, TensorFile, element_bytes, not_finite, read_header, values_of};
use crate::numerics::Values;

/// A smaller file is simply read whole.
const FEWEST_BYTES: u64 = 32 << 20;

/// Whether `path` is worth [`open`]. A pipe never is, since it can be read only once.
pub fn is_large(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() >= FEWEST_BYTES)
}

/// Gives what [`decode`](super::tensor_file::decode) gives for the file's bytes, with the values deferred. They stay
/// valid if the file is renamed, replaced or removed, since it is kept open.
pub fn open(path: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<TensorFile> {
    let file = File::open(path)?;
    let (header, data_start): (Metadata, u64) = read_header(&file)?;
    let data_end = data_start.saturating_add(header.data_len() as u64);
    ensure!(file.metadata()?.len() == data_end, DAMAGED);
    let modified = file.metadata()?.modified()?;
    let file = Arc::new(OpenFile { file, path: path.into(), modified });

    let metadata = header.metadata().iter().flatten().map(|(key, text)| (key.clone(), text.clone()));
    let mut tensors = TensorFile { metadata: metadata.collect(), ..TensorFile::default() };
    for name in header.offset_keys().into_iter().filter(|name| is_wanted(name)) {
        let info = header.info(&name).context(DAMAGED)?;
        let start = data_start + info.data_offsets.0 as u64;
        let tensor = TensorInFile { file: file.clone(), name: name.clone(), dtype: info.dtype, start };
        tensors.values.insert(name.clone(), tensor.into_values(info.shape.iter().product())?);
        tensors.shapes.insert(name, info.shape.clone());
    }
    Ok(tensors)
}

struct OpenFile {
    file: File,
    path: PathBuf,
    /// When the file was last written before it was opened.
    modified: SystemTime,
}

struct TensorInFile {
    file: Arc<OpenFile>,
    name: String,
    dtype: Dtype,
    /// The place of the tensor's first byte in the file.
    start: u64,
}

impl TensorInFile {
    /// Checks all `length` values once, so that a later read can fail only if the disk or the file has changed.
    fn into_values(self, length: usize) -> Result<Values> {
        const VALUES_AT_ONCE: usize = 1 << 16;
        for start in (0..length).step_by(VALUES_AT_ONCE) {
            let values = self.read(start..length.min(start + VALUES_AT_ONCE))?;
            ensure!(values.is_finite(), not_finite(&self.name));
        }
        // Deferred values are f32, which would round these.
        if self.dtype == Dtype::F64 {
            return self.read(0..length);
        }
        Ok(Values::deferred(length, move |range| match self.read(range) {
            Ok(Values::Single(values)) => Arc::unwrap_or_clone(values),
            Ok(_) => unreachable!("only F64 is read as other than f32"),
            // No caller could go on without the weights that it was promised.
            Err(error) => panic!("cannot read {} again: {error:#}", self.file.path.display()),
        }))
    }

    fn read(&self, range: Range<usize>) -> Result<Values> {
        if self.dtype == Dtype::F32 && cfg!(target_endian = "little") {
            // These need no conversion, and a second buffer would double the time of a read.
            let mut values = vec![0f32; range.len()];
            self.read_bytes(range.start, bytemuck::cast_slice_mut(&mut values))?;
            return Ok(values.into());
        }
        let mut bytes = vec![0; range.len() * element_bytes(self.dtype)];
        self.read_bytes(range.start, &mut bytes)?;
        values_of(&self.name, self.dtype, &bytes)
    }

    /// Fills `bytes` with the values from index `first` on.
    fn read_bytes(&self, first: usize, bytes: &mut [u8]) -> Result<()> {
        let OpenFile { file, modified, .. } = &*self.file;
        let outcome = file.read_exact_at(bytes, self.start + (first * element_bytes(self.dtype)) as u64);
        ensure!(
            file.metadata()?.modified()? == *modified,
            "another program has changed it since it was opened"
        );
        Ok(outcome?)
    }
}

#[cfg(test)]
mod tests {
    use std::{panic::catch_unwind, time::Duration};

    use super::*;
    use crate::checkpoint::{example, tensor_file::decode};

    const SHARD: &str = "tests/oracle/hub/llama/model-00001-of-00002.safetensors";

    #[test]
    fn an_opened_file_has_the_values_of_a_decoded_one_even_after_it_is_removed() {
        for bytes in [fs::read(SHARD).unwrap(), example("microgpt").to_bytes()] {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, &bytes).unwrap();
            let opened = open(file.path(), |_| true).unwrap();
            drop(file);
            let decoded = decode(&bytes, |_| true).unwrap();
            assert!(opened.values.values().any(|values| matches!(values, Values::Deferred(_))));
            assert_eq!(opened.values, decoded.values);
            assert_eq!(opened.shapes, decoded.shapes);
            assert_eq!(opened.metadata, decoded.metadata);
        }
    }

    #[test]
    fn a_damaged_file_is_refused_and_a_changed_one_gives_no_values() {
        let bytes = example("microgpt").to_bytes();
        let file = tempfile::NamedTempFile::new().unwrap();
        let cut = &bytes[..bytes.len() - size_of::<f32>()];
        for (damaged, cause) in
            [(cut.to_vec(), "cut short"), ([cut, &f32::NAN.to_le_bytes()].concat(), "NaN")]
        {
            fs::write(&file, damaged).unwrap();
            let error = open(file.path(), |_| true).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }

        fs::write(&file, &bytes).unwrap();
        let values = open(file.path(), |_| true).unwrap().values;
        file.as_file().set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
        assert!(catch_unwind(|| values["head.weight"].to_vec()).is_err());
    }
}
