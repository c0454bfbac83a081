//! `model.bin`, which describes a model to the C driver.
//!
//! After the header of every image file come little-endian 32-bit words, in this order:
//!
//! 1. the numbers of [`HEAD`];
//! 2. in fixed point, the format of each field of a slot that holds real numbers, and the layout of each of its rows;
//! 3. the layouts of the losses and of the logits;
//! 4. the count of the symbols, and each symbol;
//! 5. the numbers of [`APPENDIX`], and the regions that a dump holds;
//! 6. the numbers of [`SUPPLEMENT`], the inputs, the standardisers of the channels and of a regression's label, the
//!    place in the file of each class's name, and those names, in UTF-8 with a zero after each;
//! 7. the CRC-32 of all that precedes it.
//!
//! Stored files must still open, so new words go at the end. The driver's template takes each
//! word's place from [`template_values`].
//!
//! The file is part of an image, the folder that a host loads into a chip. A slot holds one example in the chip's
//! memory, and a layout gives a matrix's addresses. A symbol is a character of the vocabulary. A dump is the trained
//! state that a driver reads back.

use minijinja::{Value, context};

use super::{
    learning::{FixedPoint, SlotPlaces},
    manifest::Manifest,
};
use crate::{
    compiler::SlotField,
    config::{Optimizer, Task},
    data::{Schema, Standardizer},
    hdl::snake_case,
    host::Layout,
};

/// The optimizers, in the order of their numbers in the file.
pub const OPTIMIZERS: [Optimizer; 3] = [Optimizer::Sgd, Optimizer::Momentum, Optimizer::Adam];
/// The C driver has no floating point. These are the fraction bits of its numbers.
pub const RATE_FRACTION_BITS: i32 = 48;
const BETA_FRACTION_BITS: i32 = 32;
const LONG_BETA_FRACTION_BITS: i32 = 62;
pub const NAT_FRACTION_BITS: i32 = 16;
const LOSS_UNIT_FRACTION_BITS: i32 = 30;
/// An element has at most four bytes, and so at most four planes, which are the parts of memory that its bytes are
/// spread over. A layout has a word for each plane's address.
const MOST_PLANES: usize = 4;
/// A format is its fraction bits and its largest element.
const FORMAT_WORDS: usize = 2;

/// A number of one word or of two. The low word comes first.
struct Number {
    name: &'static str,
    words: usize,
    meaning: &'static str,
    value: fn(&Manifest) -> i64,
}

const fn word(name: &'static str, meaning: &'static str, value: fn(&Manifest) -> i64) -> Number {
    Number { name, words: 1, meaning, value }
}

const fn two_words(name: &'static str, meaning: &'static str, value: fn(&Manifest) -> i64) -> Number {
    Number { name, words: 2, meaning, value }
}

const HEAD: [Number; 15] = [
    word("CHIP_ID", "The chip that the image is for.", |image| image.chip.id.into()),
    word("FIRST_STEP", "The steps that the weights of load.bin have taken.", |image| image.first_step as i64),
    word("BATCH", "The examples of a step.", |image| image.learning.batch as i64),
    word("CONTEXT", "The most tokens of an example.", |image| image.sampling.context as i64),
    word("VOCAB", "The size of the vocabulary.", |image| image.sampling.vocab as i64),
    word("OPTIMIZER", "An index into rate_rules.", |image| optimizer_number(image.learning.optimizer)),
    word("IS_MEAN", "Whether a step's loss is a mean, and not a sum.", |image| {
        image.learning.rates.is_mean.into()
    }),
    word("KEEPS_KEYS", "Whether a forward pass can reuse the last one's keys.", |image| {
        image.sampling.keeps_keys.into()
    }),
    word("BETA_1", "Adam's first beta, with 32 fraction bits.", |image| beta(image.learning.rates.beta1)),
    word("BETA_2", "Adam's second beta, likewise.", |image| beta(image.learning.rates.beta2)),
    word("LOSS_OFFSET", "The loss that an element of zero stands for.", |image| {
        fixed(image.loss_offset, NAT_FRACTION_BITS)
    }),
    word("LOSS_UNIT", "What each unit of an element adds to the loss.", |image| {
        fixed(image.loss_unit, LOSS_UNIT_FRACTION_BITS)
    }),
    word("LOGIT_FRACTION_BITS", "The fraction bits of a logit in the chip.", |image| {
        (-libm::ilogb(image.sampling.logit_unit)).into()
    }),
    two_words("SEED", "The seed of the keys of the rounding noise.", |image| image.learning.seed as i64),
    two_words("PEAK_RATE", "The config's learning rate.", |image| {
        fixed(image.learning.rates.peak_rate, RATE_FRACTION_BITS)
    }),
];

const APPENDIX: [Number; 3] = [
    word("MEMORY_BYTES", "The end of the addresses that the model uses.", |image| {
        (image.chip.memory_address + image.chip.memory_bytes) as i64
    }),
    two_words("MOST_CYCLES", "Far more cycles than one example can take.", |image| image.most_cycles as i64),
    word("REGION_COUNT", "How many regions follow.", |image| image.dump_regions.len() as i64),
];

const SUPPLEMENT: [Number; 10] = [
    two_words("LONG_BETA_1", "Adam's first beta, with BETA_FRACTION_BITS.", |image| {
        fixed(image.learning.rates.beta1, LONG_BETA_FRACTION_BITS)
    }),
    two_words("LONG_BETA_2", "Adam's second beta, likewise.", |image| {
        fixed(image.learning.rates.beta2, LONG_BETA_FRACTION_BITS)
    }),
    two_words("WEIGHT_DECAY", "The config's weight decay, with RATE_FRACTION_BITS.", |image| {
        fixed(image.learning.rates.weight_decay, RATE_FRACTION_BITS)
    }),
    word("QUEUE_SLOTS", "The examples that the queue holds.", |image| image.learning.queue as i64),
    word("QUEUE_ADDRESS", "On AXI, where the first slot starts.", |image| match image.learning.slots {
        SlotPlaces::Fixed { .. } => 0,
        SlotPlaces::Dense { queue_address, .. } => queue_address as i64,
    }),
    word("SLOT_BYTES", "On AXI, the bytes from one slot to the next.", |image| match image.learning.slots {
        SlotPlaces::Fixed { .. } => 0,
        SlotPlaces::Dense { slot_bytes, .. } => slot_bytes as i64,
    }),
    word("TASK", "0 if the model predicts tokens, 1 if a class, and 2 if a number.", |image| {
        match image.head.as_ref().map(|head| head.task) {
            None => 0,
            Some(Task::Classify) => 1,
            Some(Task::Regress) => 2,
        }
    }),
    word("CHANNELS", "The readings at each position.", |image| {
        image.head.as_ref().map_or(0, |head| head.schema.channels.len() as i64)
    }),
    word("CLASSES", "A classifier's classes.", |image| {
        image.head.as_ref().map_or(0, |head| head.schema.classes.len() as i64)
    }),
    word("INPUT_COUNT", "How many inputs follow.", |image| image.learning.inputs.len() as i64),
];

fn optimizer_number(optimizer: Optimizer) -> i64 {
    OPTIMIZERS.iter().position(|&listed| listed == optimizer).expect("every optimizer is listed") as i64
}

fn fixed(value: f64, fraction_bits: i32) -> i64 {
    libm::scalbn(value, fraction_bits).round() as i64
}

/// A beta just below 1 must not round up to 1, which does not fit a word.
fn beta(value: f64) -> i64 {
    fixed(value, BETA_FRACTION_BITS).min(u32::MAX.into())
}

fn real_fields() -> impl Iterator<Item = SlotField> {
    SlotField::ALL.into_iter().filter(|field| field.is_real())
}

pub(super) fn bytes(image: &Manifest) -> Vec<u8> {
    let words_of = |number: &Number| long_words((number.value)(image)).into_iter().take(number.words);
    let mut words = Vec::from_iter(HEAD.iter().flat_map(words_of));
    if let SlotPlaces::Fixed { rows, slot } = &image.learning.slots {
        words.extend(real_fields().flat_map(|field| format_words(slot.format_of(field))));
        words.extend(rows.iter().flat_map(|row| layout_words(image, row)));
    }
    words.extend(
        [&image.loss, &image.sampling.logits].into_iter().flat_map(|layout| layout_words(image, layout)),
    );
    words.push(image.sampling.symbols.chars().count() as u32);
    words.extend(image.sampling.symbols.chars().map(u32::from));
    words.extend(APPENDIX.iter().flat_map(words_of));
    for region in &image.dump_regions {
        words.extend([region.address, region.bytes, region.used_bytes_per_line].map(|word| word as u32));
    }
    words.extend(SUPPLEMENT.iter().flat_map(words_of));
    for input in &image.learning.inputs {
        words.extend([input.name as u32, input.channel.unwrap_or(0) as u32]);
        words.extend(format_words(input.format));
        words.extend(layout_words(image, &input.layout));
    }

    let mut bytes = image.header.bytes();
    bytes.extend(words.into_iter().flat_map(u32::to_le_bytes));
    if let Some(head) = &image.head {
        append_schema(&mut bytes, &head.schema);
    }
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn long_words(value: i64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// Both words are zero where there is no format.
fn format_words(format: Option<FixedPoint>) -> [u32; FORMAT_WORDS] {
    let FixedPoint { fraction_bits, largest } = format.unwrap_or_default();
    [fraction_bits as u32, largest as u32]
}

/// A fixed-point chip's matrices differ in their planes, and a dense core's in the size of their elements.
fn layout_words(image: &Manifest, layout: &Layout) -> Vec<u32> {
    let Layout { planes, element_bytes, panel_bytes, .. } = layout;
    let mut words = vec![*panel_bytes];
    match image.learning.slots {
        SlotPlaces::Fixed { .. } => {
            words.push(planes.len());
            words.extend((0..MOST_PLANES).map(|plane| planes.get(plane).unwrap_or(&0)));
        }
        SlotPlaces::Dense { .. } => words.extend([*element_bytes, planes[0]]),
    }
    words.into_iter().map(|word| word as u32).collect()
}

/// Adds the standardisers and the classes to the `file` so far.
fn append_schema(file: &mut Vec<u8>, Schema { channels, label, classes, .. }: &Schema) {
    for &Standardizer { decimals, origin, multiplier, bias, shift } in channels.iter().chain(label) {
        let words =
            long_words(origin).into_iter().chain([multiplier as u32, bias as u32, shift, decimals as u32]);
        file.extend(words.flat_map(u32::to_le_bytes));
    }
    let first_name = file.len() + classes.len() * size_of::<u32>();
    let mut names = Vec::new();
    for class in classes {
        file.extend(((first_name + names.len()) as u32).to_le_bytes());
        names.extend(class.bytes().chain([0]));
    }
    names.resize(names.len().next_multiple_of(size_of::<u32>()), 0);
    file.extend(names);
}

/// Each number's name, meaning and offset in words; and the words that they take in all.
fn offsets(numbers: &[Number]) -> (Vec<Value>, usize) {
    let mut entries = Vec::new();
    let mut offset = 0;
    for number in numbers {
        entries.push(context! { name => number.name, meaning => number.meaning, offset });
        offset += number.words;
    }
    (entries, offset)
}

/// What the C driver's template needs to read the file.
pub fn template_values() -> Value {
    let (model_head, head_words) = offsets(&HEAD);
    let (model_appendix, appendix_words) = offsets(&APPENDIX);
    let (model_supplement, supplement_words) = offsets(&SUPPLEMENT);
    let model_formats = Vec::from_iter(real_fields().enumerate().map(|(index, field)| {
        let name = format!("{}_FORMAT", snake_case(&field).to_uppercase());
        context! { name, offset => head_words + index * FORMAT_WORDS }
    }));
    context! {
        model_head,
        head_words,
        model_layouts => head_words + model_formats.len() * FORMAT_WORDS,
        model_formats,
        model_appendix,
        model_regions => appendix_words,
        model_supplement,
        supplement_words,
        beta_fraction_bits => LONG_BETA_FRACTION_BITS,
        most_planes => MOST_PLANES,
        rate_fraction_bits => RATE_FRACTION_BITS,
        nat_fraction_bits => NAT_FRACTION_BITS,
        loss_unit_fraction_bits => LOSS_UNIT_FRACTION_BITS,
    }
}
