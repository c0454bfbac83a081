//! The C driver's template, and the values that it takes from the Rust code: how an example lies in the chip's memory,
//! how each step's rates are computed, and the formats of the files that a host loads.

use minijinja::{Value, context};

use crate::{
    compiler::SlotField,
    data::Standardizer,
    graph::{MAX_RATE_EXPONENT, PEAK_DECAY, SHARE_OFFSET, Training},
    hdl::snake_case,
    host::{
        Slot,
        image::{
            SHORT_BURSTS_SLOWDOWN, SlotInput, model_file,
            records::{DUMP_RECORD_BYTES, FORMAT_VERSION, MAGIC, OWN_EXAMPLES, RecordKind},
        },
    },
    isa::{
        SlotLine,
        dense::{PANEL_BYTES, SlotHeader},
    },
    model::RateRule,
    numerics::mx::{FACTOR_BITS, LIMIT_EXPONENT},
};

pub const HEADER: &str = include_str!("../../../rtl-templates/soc/driver.h.jinja");
/// Users get one C file. Each part uses only the parts before it, and `$slots` is the part for one arithmetic.
macro_rules! source {
    ($slots:literal) => { source!("model", "port", "rates", "examples", $slots, "records", "calls") };
    ($($part:literal),+) => {
        concat!($(include_str!(concat!("../../../rtl-templates/soc/driver/", $part, ".c.jinja"))),+)
    };
}

pub const FIXED_SOURCE: &str = source!("fixed_slots");
pub const DENSE_SOURCE: &str = source!("dense_slots");

/// The values that are the same for every chip.
pub fn template_values() -> Value {
    let slot_fields = SlotField::ALL.map(|field| {
        context! { name => capitals(field), row => capitals(field.row()), column => field.column() }
    });
    let rate_rules = model_file::OPTIMIZERS.map(|optimizer| {
        let RateRule { corrects_bias, divides_by_targets, divides_by_gradient_scale, scales_loss } =
            RateRule::of(optimizer);
        let flags = [corrects_bias, divides_by_targets, divides_by_gradient_scale, scales_loss];
        context! { optimizer => snake_case(&optimizer), flags => Vec::from(flags.map(u8::from)) }
    });
    context! {
        slot_rows => Vec::from(SlotLine::ALL.map(capitals)),
        slot_fields => Vec::from(slot_fields),
        slot_mark => format!("0x{:X}", Slot::MARK),
        ends_step => format!("0x{:X}", Slot::ENDS_STEP),
        input_kinds => Vec::from(SlotInput::ALL.map(capitals)),
        panel_row_bytes => PANEL_BYTES,
        header_mark => format!("0x{:X}", SlotHeader::MARK),
        factor_bits => FACTOR_BITS,
        limit_exponent => LIMIT_EXPONENT,
        standardized_fraction_bits => Standardizer::FRACTION_BITS,
        most_distance_bits => Standardizer::MOST_DISTANCE.ilog2(),
        rate_rules => Vec::from(rate_rules),
        max_rate_exponent => MAX_RATE_EXPONENT,
        decay_offset => PEAK_DECAY,
        share_offset => SHARE_OFFSET,
        typical_targets => Training::TYPICAL_TARGETS,
        short_bursts_slowdown => SHORT_BURSTS_SLOWDOWN,
        magic => MAGIC,
        format_version => FORMAT_VERSION,
        end_record => RecordKind::End as u32,
        write_record => RecordKind::Write as u32,
        dump_record_bytes => DUMP_RECORD_BYTES,
        own_examples => OWN_EXAMPLES,
        ..model_file::template_values()
    }
}

/// A variant's name, as a C constant has it.
pub fn capitals(variant: impl std::fmt::Debug) -> String {
    snake_case(&variant).to_uppercase()
}
