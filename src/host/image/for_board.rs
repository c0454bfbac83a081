//! Reads the files of an image that a host sends to an SoC on a board. An image is the folder that `tapegrad image`
//! writes, and a dump is the trained state that a host reads back.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use super::{
    manifest::{EXPECTED, FIRST_WEIGHTS, ImageIdentity, MANIFEST, MODEL, read_json},
    records::Dump,
};
use crate::{checkpoint::Checkpoint, error::refuse, files, isa::HostBytes};

/// The image of a chip on AXI.
#[derive(Clone)]
pub struct BoardImage {
    folder: PathBuf,
    pub id: u32,
    pub chip_id: u16,
    pub memory_bytes: usize,
    pub dump_bytes: usize,
}

/// The keys of `image.json` that say what a board must have.
#[derive(Deserialize)]
struct BoardKeys {
    chip: BoardChipKeys,
}

#[derive(Deserialize)]
struct BoardChipKeys {
    id: u16,
    memory_bytes: u32,
    dump_bytes: Option<u32>,
}

impl BoardImage {
    pub fn open(folder: &Path) -> Result<Self> {
        let id = ImageIdentity::read(folder)?.image_id;
        let BoardKeys { chip } = read_json(&folder.join(MANIFEST))?;
        let Some(dump_bytes) = chip.dump_bytes else {
            refuse!(
                "{} is not for a chip on AXI: write it with --chip and the chip.toml of `synth --board`, or run it with \
                 its own driver.py",
                folder.display()
            );
        };
        Ok(Self {
            folder: folder.into(),
            id,
            chip_id: chip.id,
            memory_bytes: chip.memory_bytes as usize,
            dump_bytes: dump_bytes as usize,
        })
    }

    /// The model's config, tokens and classes. Its weights are not those of the board.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::read(&self.folder.join(EXPECTED))
    }

    /// `model.bin`, which ends with the checksum of the rest.
    pub fn model_file(&self, most_bytes: usize) -> Result<Vec<u8>> {
        let path = self.folder.join(MODEL);
        let file = files::read(&path, most_bytes as u64, "image file")?;
        if file.split_last_chunk().is_none_or(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() != *sum) {
            refuse!("{} is damaged: write it again with `tapegrad image`", path.display());
        }
        Ok(file)
    }

    /// The program and the first weights, whose file has the format of a dump.
    pub fn first_weights(&self) -> Result<Dump> {
        self.dump(&self.folder.join(FIRST_WEIGHTS))
    }

    /// Reads a dump that was made with this image.
    pub fn dump(&self, path: &Path) -> Result<Dump> {
        let dump = Dump::read(path)?;
        let is_in_memory = |HostBytes { address, bytes }: &HostBytes| {
            (address | bytes.len()).is_multiple_of(size_of::<u32>())
                && address + bytes.len() <= self.memory_bytes
        };
        if dump.image_id != self.id || !dump.blocks.iter().all(is_in_memory) {
            refuse!(
                "{} was made with another image than {}: give --image the one that the chip ran",
                path.display(),
                self.folder.display()
            );
        }
        Ok(dump)
    }
}
