//! What a host asks of a board: to take an image's model, to learn, to predict, and to give its weights back.
//!
//! A *copy* is a dump that the firmware keeps in the DRAM. After a reset the core goes back to the newest copy.

use std::{path::Path, time::Duration};

use anyhow::Result;
use serde::Serialize;

use super::{
    exchange::{Exchange, Reply},
    packing,
    protocol::{
        BoardCommand, BoardOutcome, DATA_WORDS, INBOX, MEMORY_OFFSET, MODEL, OUTBOX, PREDICTION_WORDS,
        PROTOCOL_VERSION, bytes_of, require_room, words_of,
    },
};
use crate::{
    data::RawExample,
    error::{Failure, refuse},
    host::image::{BoardImage, model_file::NAT_FRACTION_BITS, records::Dump},
    isa::HostBytes,
};

const WORD_BYTES: usize = size_of::<u32>();
/// Long work is cut into at least this many requests, so that its progress shows.
const FEWEST_REQUESTS: usize = 10;

pub struct RemoteBoard {
    exchange: Exchange,
    image: BoardImage,
    dram_bytes: usize,
    /// The ID of the image whose model the board had when it was opened.
    loaded_image: Option<u32>,
}

/// What came of [`RemoteBoard::learn`]. It serialises as `tapegrad board learn --json` prints.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Learnt {
    pub first_step: u32,
    pub last_step: u32,
    /// The mean loss of the last example of each of the latest steps.
    pub loss: f64,
    pub saturations: u64,
    /// How often the board was reset meanwhile.
    pub resets: u32,
}

pub struct BoardPrediction {
    /// What a regression predicts.
    pub raw_number: f64,
    /// A classifier's.
    pub logits: Vec<f64>,
}

impl RemoteBoard {
    /// Reaches the board at `address`, and checks that it has the chip that `image` is for.
    pub fn open(address: &str, timeout: Duration, image: BoardImage) -> Result<Self> {
        let exchange = Exchange::open(address, timeout)?;
        let mut board = Self { exchange, image, dram_bytes: 0, loaded_image: None };
        let status = board.require(BoardCommand::Status, [0; 3], &[])?;
        let [PROTOCOL_VERSION, chip_id, dram_bytes, model_bytes, image_id] = status.results[..] else {
            refuse!("the board's firmware is of another tapegrad: build it again with `synth --board`");
        };
        if chip_id != u32::from(board.image.chip_id) {
            refuse!(
                "the board has the chip {chip_id:#06x}, and the image is for {:#06x}: write the image with --chip and \
                 the chip.toml that `synth` wrote",
                board.image.chip_id
            );
        }
        board.dram_bytes = dram_bytes as usize;
        board.loaded_image = (model_bytes > 0).then_some(image_id);
        Ok(board)
    }

    /// Refuses a board that does not hold the image's model.
    pub fn require_loaded(&self) -> Result<()> {
        match self.loaded_image {
            Some(id) if id == self.image.id => Ok(()),
            Some(_) => refuse!("the board holds the model of another image: give that one to --image"),
            None => Err(failure(BoardOutcome::NoModel)),
        }
    }

    /// Loads the image's model, and then what a `dump` has learnt. Gives the step that the board is then at.
    /// `on_progress` is given the bytes that have been sent, and their total.
    pub fn load(&mut self, dump: Option<&Path>, mut on_progress: impl FnMut(usize, usize)) -> Result<u32> {
        // The board keeps its old model until all is known to be in order.
        require_room(self.image.memory_bytes, self.image.dump_bytes, self.dram_bytes)?;
        let model = self.image.model_file(MODEL.bytes)?;
        let mut files = vec![self.image.first_weights()?];
        files.extend(dump.map(|path| self.image.dump(path)).transpose()?);
        let step = files[files.len() - 1].step;
        let blocks = Vec::from_iter(files.into_iter().flat_map(Dump::into_joined_blocks));
        let total = blocks.iter().map(|block| block.bytes.len()).sum();

        self.require(BoardCommand::Forget, [0; 3], &[])?;
        self.write(MODEL.offset, &model, |_| {})?;
        let mut sent = 0;
        for HostBytes { address, bytes } in blocks {
            self.write(MEMORY_OFFSET + address, &bytes, |written| on_progress(sent + written, total))?;
            sent += bytes.len();
        }
        Ok(self.require(BoardCommand::Accept, [model.len() as u32, step, 0], &[])?.step)
    }

    /// Takes so many `steps`, each of which `packed_step` gives by its number from 0. The steps that a reset loses
    /// are sent again. When this ends, the newest copy has them all.
    pub fn learn(
        &mut self,
        steps: u32,
        keep_every: u32,
        packed_step: impl Fn(u32) -> Result<Vec<u8>>,
        mut on_progress: impl FnMut(&Learnt),
    ) -> Result<Learnt> {
        // With a copy of the first step, no reset can go back to before it.
        let first_step = self.require(BoardCommand::Keep, [0; 3], &[])?.step;
        let Some(end) = first_step.checked_add(steps) else {
            refuse!("the board is at step {first_step}, and cannot count {steps} more");
        };
        let most_at_once = (steps as usize).div_ceil(FEWEST_REQUESTS).min(keep_every as usize);
        let mut learnt = Learnt { first_step, last_step: first_step, ..Learnt::default() };
        loop {
            let is_finished = learnt.last_step == end;
            let reply = if is_finished {
                self.require(BoardCommand::Keep, [0; 3], &[])?
            } else {
                let next_steps = (learnt.last_step - first_step..steps).take(most_at_once);
                let count = self.fill_inbox(next_steps.map(&packed_step))?;
                self.exchange.ask(BoardCommand::Learn, [learnt.last_step, count as u32, keep_every], &[])?
            };
            match (reply.outcome, &reply.results[..]) {
                (BoardOutcome::Done, &[loss, saturations, ..]) if !is_finished => {
                    learnt.loss = real(loss);
                    learnt.saturations += u64::from(saturations);
                }
                (BoardOutcome::Done | BoardOutcome::OtherStep, _) => {}
                (outcome, _) => return Err(failure(outcome)),
            }
            if !(first_step..=end).contains(&reply.step) {
                refuse!("the board went to step {}, so another program is using it", reply.step);
            }
            learnt.last_step = reply.step;
            learnt.resets = self.exchange.resets;
            if is_finished && reply.step == end {
                return Ok(learnt);
            }
            on_progress(&learnt);
        }
    }

    /// For a model with a head, which has so many `classes`. `on_progress` is given the count of examples so far.
    pub fn predict(
        &mut self,
        examples: &[RawExample],
        classes: usize,
        mut on_progress: impl FnMut(usize) -> Result<()>,
    ) -> Result<Vec<BoardPrediction>> {
        let words = PREDICTION_WORDS + classes;
        let most_at_once = examples.len().div_ceil(FEWEST_REQUESTS).min(OUTBOX.bytes / WORD_BYTES / words);
        let mut predictions = Vec::new();
        while predictions.len() < examples.len() {
            on_progress(predictions.len())?;
            let next_examples = examples[predictions.len()..].iter().take(most_at_once.max(1));
            let count = self.fill_inbox(next_examples.map(packing::example))?;
            self.require(BoardCommand::Predict, [count as u32, 0, 0], &[])?;
            predictions.extend(self.read(OUTBOX.offset, count * words)?.chunks(words).map(|result| {
                let whole = i64::from(result[1] as i32) << u32::BITS | i64::from(result[0]);
                let logits = result[PREDICTION_WORDS..].iter().copied().map(real).collect();
                BoardPrediction { raw_number: whole as f64 + real(result[2]), logits }
            }));
        }
        Ok(predictions)
    }

    /// For a model without a head, the `vocab` logits at one position. `follows` says that the last call had all of
    /// these tokens but the last.
    pub fn logits(
        &mut self,
        tokens: &[u32],
        position: usize,
        follows: bool,
        vocab: usize,
    ) -> Result<Vec<f64>> {
        if vocab * WORD_BYTES > OUTBOX.bytes {
            refuse!(
                "the firmware has room for {} logits, and the model has {vocab}",
                OUTBOX.bytes / WORD_BYTES
            );
        }
        self.fill_inbox([packing::example(&RawExample::unscored(tokens))])?;
        self.require(BoardCommand::Logits, [position as u32, follows.into(), 0], &[])?;
        Ok(self.read(OUTBOX.offset, vocab)?.into_iter().map(real).collect())
    }

    /// The file of a dump of what the board has learnt, and its step.
    pub fn dump(&mut self) -> Result<(Vec<u8>, u32)> {
        let reply = self.require(BoardCommand::Keep, [0; 3], &[])?;
        let [offset, bytes, ..] = reply.results[..] else { return Err(failure(BoardOutcome::BadRequest)) };
        let file = bytes_of(&self.read(offset as usize, bytes as usize / WORD_BYTES)?);
        let dump = Dump::parse(&file).map_err(|_| failure(BoardOutcome::BadDram))?;
        Ok((file, dump.step))
    }

    /// Sends as many of the packed `items` as the inbox holds, and gives their count.
    fn fill_inbox(&mut self, items: impl IntoIterator<Item = Result<Vec<u8>>>) -> Result<usize> {
        let mut bytes = Vec::new();
        let mut count = 0;
        for item in items {
            let item = item?;
            if bytes.len() + item.len() > INBOX.bytes {
                break;
            }
            bytes.extend(item);
            count += 1;
        }
        self.write(INBOX.offset, &bytes, |_| {})?;
        Ok(count)
    }

    /// `on_progress` is given the count of bytes so far.
    fn write(&mut self, offset: usize, bytes: &[u8], mut on_progress: impl FnMut(usize)) -> Result<()> {
        let mut written = 0;
        for part in bytes.chunks(DATA_WORDS * WORD_BYTES) {
            let words = words_of(part);
            // The firmware adds the zeros at the end. All of a new optimizer's state is such.
            let given = words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
            self.require(
                BoardCommand::Write,
                [(offset + written) as u32, words.len() as u32, 0],
                &words[..given],
            )?;
            written += part.len();
            on_progress(written);
        }
        Ok(())
    }

    fn read(&mut self, offset: usize, count: usize) -> Result<Vec<u32>> {
        let mut words = Vec::new();
        for done in (0..count).step_by(DATA_WORDS) {
            let arguments = [offset + done * WORD_BYTES, DATA_WORDS.min(count - done), 0];
            words.extend(self.require(BoardCommand::Read, arguments.map(|word| word as u32), &[])?.results);
        }
        Ok(words)
    }

    /// Asks, and fails unless the board has done it.
    fn require(&mut self, command: BoardCommand, arguments: [u32; 3], data: &[u32]) -> Result<Reply> {
        let reply = self.exchange.ask(command, arguments, data)?;
        if reply.outcome == BoardOutcome::Done { Ok(reply) } else { Err(failure(reply.outcome)) }
    }
}

/// The value of one of the C driver's losses, logits or fractions.
fn real(word: u32) -> f64 {
    libm::scalbn((word as i32).into(), -NAT_FRACTION_BITS)
}

fn failure(outcome: BoardOutcome) -> anyhow::Error {
    let failure = match outcome {
        BoardOutcome::NoModel => Failure::Input(
            "the board has no model, as after a loss of power: run `tapegrad board load`, with --dump if you have one"
                .into(),
        ),
        BoardOutcome::BadDram => Failure::Check(
            "the board's DRAM does not give back what was written: switch the board off and on, and load it again".into(),
        ),
        BoardOutcome::CoreFailed => Failure::Check(
            "the core faulted or hung, and the board went back to its last copy of the weights. If that happens again, \
             build it with a lower hardware.clock_mhz"
                .into(),
        ),
        _ => Failure::Check("the board refused a request: write the image again with `tapegrad image`".into()),
    };
    failure.into()
}
