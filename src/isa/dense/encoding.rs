//! The bits of an instruction. The encoder here and the Verilog's decoders both take them from [`fields`].
//!
//! An instruction is 64 bytes, and its bit `n` is bit `n % 8` of byte `n / 8`. Its last four bytes are the CRC-32 of
//! the others, as zlib computes it when it goes on from the chip's ID. So a damaged instruction, and any instruction
//! for another chip, ends the run with a fault before it has any effect.
//!
//! A field that holds a Rust enum has the number of its variant, counted from zero.

use super::{
    Command, ControlFlow, Coordination, Extent, Factor, Multiply, Operation, Source, Strided, Transfer,
    Vector, VectorLoop, VectorTerm, Window,
};

pub const INSTRUCTION_BYTES: usize = 64;
const CHECKED_BYTES: usize = INSTRUCTION_BYTES - size_of::<u32>();

/// Neighbouring bits of an instruction, or of a field that is itself made of fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BitField {
    pub name: &'static str,
    pub low: u32,
    pub bits: u32,
}

/// Zero is no opcode, so that blank memory is no program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Load = 1,
    Store,
    Multiply,
    Vector,
    Jump,
    BeginExample,
    EndExample,
    EndStep,
    Halt,
    // Only a chip with several cores knows the rest.
    JumpUnlessCore,
    JumpUnlessTurn,
    MoveSpill,
    Barrier,
    AwaitStores,
}

/// Declares a module with a constant for each field, packed from the bit `$low` on, and `END`, the bit after them.
macro_rules! layout {
    ($(#[$doc:meta])* $module:ident from $low:expr; $($rest:tt)*) => {
        $(#[$doc])*
        pub mod $module {
            layout!(@fields $low; $($rest)*);
        }
    };
    (@fields $low:expr; $(#[$doc:meta])* $name:ident: $bits:expr, $($rest:tt)*) => {
        $(#[$doc])*
        pub const $name: super::BitField = super::BitField { name: stringify!($name), low: $low, bits: $bits };
        layout!(@fields $name.low + $name.bits; $($rest)*);
    };
    (@fields $low:expr;) => {
        pub const END: u32 = $low;
    };
}

pub mod fields {
    use super::BitField;

    layout! { window from 0; LINE: 16, PITCH: 11, COLUMN: 6, ROTATION: 6, IS_WIDE: 1, }
    layout! { extent from 0; START: 20, COUNT: 11, PER_TOKEN: 1, }
    layout! {
        /// A loop that may be absent.
        stepper from 0; IS_PRESENT: 1, IS_INNER: 1,
    }
    layout! {
        /// An operand of the vector unit, or its result.
        source from 0;
        /// 0 for a constant, 1 for the scratchpad, and 2 for the accumulators.
        KIND: 2,
        ROWS: super::stepper::END,
        COLUMNS: super::stepper::END,
        /// The constant's 32 bits, the window, or the set of accumulators.
        VALUE: super::window::END,
    }
    layout! { factor from 0; WINDOW: super::window::END, IS_TRANSPOSED: 1, CUTTING: 2, DITHER: 16, }

    layout! {
        /// What every instruction starts with.
        header from 0; OPCODE: 4, LOAD_WAIT: 6, STORE_WAIT: 6, MATRIX_WAIT: 6, VECTOR_WAIT: 6,
    }
    layout! {
        transfer from super::header::END;
        WINDOW: super::window::END, ROWS: super::extent::END, HALFWORDS: 12, ADDRESS: 32, PITCH: 32, IS_IN_SLOT: 1,
        IS_AT_LAST_POSITION: 1, HAS_IDS: 1, IDS: 32, HAS_SCALES: 1, SCALES: 32,
    }
    layout! {
        /// What only a chip with several cores reads of a transfer.
        shared_transfer from super::transfer::END; IS_SPILL: 1,
    }
    layout! {
        multiply from super::header::END;
        A: super::factor::END, B: super::factor::END, ROWS: super::extent::END, COLUMNS: super::extent::END,
        DEPTH: super::extent::END, MASK: 2, SET: 1, ACCUMULATES: 1,
    }
    layout! {
        vector from super::header::END;
        OUTER: super::extent::END, INNER: super::extent::END, KEY: super::stepper::END,
        TERM: 2, FUNCTION: 3, SELECTS_INNER: 1, NEGATES: 1, COMBINE: 2,
        A: super::source::END, B: super::source::END, C: super::source::END, ADDITION: 1, HAS_RELU: 1,
        OUT: super::source::END, PRECISION: 2,
    }
    layout! {
        control from super::header::END;
        TARGET: 26, MODE: 2, QUEUE: 32, QUEUE_BITS: 5, SLOT_BITS: 5, CONTEXT: 16,
    }
    layout! { coordination from super::control::END; CORE: 4, OFFSET: 32, STORES: super::control::TARGET.bits, }
}

// No instruction's fields reach its checksum.
const _: () = {
    let bits = u8::BITS * CHECKED_BYTES as u32;
    assert!(fields::shared_transfer::END <= bits);
    assert!(fields::multiply::END <= bits);
    assert!(fields::vector::END <= bits);
    assert!(fields::coordination::END <= bits);
};

/// A field with its value.
type Setting = (BitField, u64);

fn set(field: BitField, value: impl TryInto<u64>) -> Setting {
    let value = value.try_into().ok().filter(|value| value >> field.bits == 0);
    (field, value.unwrap_or_else(|| panic!("the compiler keeps {} within {} bits", field.name, field.bits)))
}

/// The value of a field that is made of these fields.
fn pack<const N: usize>(settings: [Setting; N]) -> u64 {
    settings.iter().map(|(field, value)| value << field.low).sum()
}

impl Command {
    pub fn encode(&self, chip_id: u16) -> [u8; INSTRUCTION_BYTES] {
        use fields::header::*;
        let (opcode, mut settings) = match &self.operation {
            Operation::Load(load) => (Opcode::Load, transfer(load)),
            Operation::Store(store) => (Opcode::Store, transfer(store)),
            Operation::Multiply(product) => (Opcode::Multiply, multiply(product)),
            Operation::Vector(operation) => (Opcode::Vector, vector(operation)),
            Operation::Control(flow) => control(*flow),
        };
        settings.push(set(OPCODE, opcode as u8));
        let waits = [LOAD_WAIT, STORE_WAIT, MATRIX_WAIT, VECTOR_WAIT].into_iter().zip(self.waits.0);
        settings.extend(waits.map(|(field, count)| set(field, count)));

        let mut bytes = [0; INSTRUCTION_BYTES];
        for (field, value) in settings {
            let shifted = (u128::from(value) << (field.low % u8::BITS)).to_le_bytes();
            let place = &mut bytes[(field.low / u8::BITS) as usize..];
            place.iter_mut().zip(shifted).for_each(|(byte, bits)| *byte |= bits);
        }
        let mut checksum = crc32fast::Hasher::new_with_initial(chip_id.into());
        checksum.update(&bytes[..CHECKED_BYTES]);
        bytes[CHECKED_BYTES..].copy_from_slice(&checksum.finalize().to_le_bytes());
        bytes
    }
}

fn window(window: Window) -> u64 {
    use fields::window::*;
    pack([
        set(LINE, window.line),
        set(PITCH, window.pitch),
        set(COLUMN, window.column),
        set(ROTATION, window.rotation),
        set(IS_WIDE, window.is_wide),
    ])
}

fn extent(extent: Extent) -> u64 {
    use fields::extent::*;
    pack([set(START, extent.start), set(COUNT, extent.count), set(PER_TOKEN, extent.per_token)])
}

fn stepper(stepper: Option<VectorLoop>) -> u64 {
    use fields::stepper::*;
    pack([set(IS_PRESENT, stepper.is_some()), set(IS_INNER, stepper == Some(VectorLoop::Inner))])
}

fn source(source: Source) -> u64 {
    use fields::source::*;
    match source {
        Source::Constant(value) => pack([set(KIND, 0), set(VALUE, value.to_bits())]),
        Source::Scratchpad(Strided { window: place, rows, columns }) => pack([
            set(KIND, 1),
            set(ROWS, stepper(rows)),
            set(COLUMNS, stepper(columns)),
            set(VALUE, window(place)),
        ]),
        Source::Accumulators { set: number } => pack([set(KIND, 2), set(VALUE, number)]),
    }
}

fn factor(factor: Factor) -> u64 {
    use fields::factor::*;
    pack([
        set(WINDOW, window(factor.window)),
        set(IS_TRANSPOSED, factor.is_transposed),
        set(CUTTING, factor.cutting as u8),
        set(DITHER, factor.dither.0),
    ])
}

fn transfer(transfer: &Transfer) -> Vec<Setting> {
    use fields::transfer::*;
    vec![
        set(WINDOW, window(transfer.window)),
        set(ROWS, extent(transfer.rows)),
        set(HALFWORDS, transfer.halfwords),
        set(ADDRESS, transfer.address),
        set(PITCH, transfer.pitch),
        set(IS_IN_SLOT, transfer.is_in_slot),
        set(IS_AT_LAST_POSITION, transfer.is_at_last_position),
        set(HAS_IDS, transfer.ids.is_some()),
        set(IDS, transfer.ids.unwrap_or(0)),
        set(HAS_SCALES, transfer.scales.is_some()),
        set(SCALES, transfer.scales.unwrap_or(0)),
        set(fields::shared_transfer::IS_SPILL, transfer.is_spill),
    ]
}

fn multiply(multiply: &Multiply) -> Vec<Setting> {
    use fields::multiply::*;
    vec![
        set(A, factor(multiply.a)),
        set(B, factor(multiply.b)),
        set(ROWS, extent(multiply.rows)),
        set(COLUMNS, extent(multiply.columns)),
        set(DEPTH, extent(multiply.depth)),
        set(MASK, multiply.mask as u8),
        set(SET, multiply.set),
        set(ACCUMULATES, multiply.accumulates),
    ]
}

fn vector(vector: &Vector) -> Vec<Setting> {
    use fields::vector::*;
    let term = match vector.term {
        VectorTerm::Product => vec![set(TERM, 0)],
        VectorTerm::Times(function) => vec![set(TERM, 1), set(FUNCTION, function as u8)],
        VectorTerm::Copy => vec![set(TERM, 2)],
        VectorTerm::Select(selected) => vec![set(TERM, 3), set(SELECTS_INNER, selected == VectorLoop::Inner)],
    };
    let others = [
        set(OUTER, extent(vector.outer)),
        set(INNER, extent(vector.inner)),
        set(KEY, stepper(vector.key)),
        set(NEGATES, vector.negates),
        set(COMBINE, vector.combine as u8),
        set(A, source(vector.a)),
        set(B, source(vector.b)),
        set(C, source(vector.c)),
        set(ADDITION, vector.addition as u8),
        set(HAS_RELU, vector.has_relu),
        set(OUT, source(Source::Scratchpad(vector.out))),
        set(PRECISION, vector.precision as u8),
    ];
    term.into_iter().chain(others).collect()
}

fn control(flow: ControlFlow) -> (Opcode, Vec<Setting>) {
    use fields::control::*;
    match flow {
        ControlFlow::Jump { mode, target } => {
            (Opcode::Jump, vec![set(MODE, mode as u8), set(TARGET, target)])
        }
        ControlFlow::BeginExample { queue, queue_bits, slot_bits, context } => {
            let settings = vec![
                set(QUEUE, queue),
                set(QUEUE_BITS, queue_bits),
                set(SLOT_BITS, slot_bits),
                set(CONTEXT, context),
            ];
            (Opcode::BeginExample, settings)
        }
        ControlFlow::EndExample { target } => (Opcode::EndExample, vec![set(TARGET, target)]),
        ControlFlow::EndStep { target } => (Opcode::EndStep, vec![set(TARGET, target)]),
        ControlFlow::Halt => (Opcode::Halt, Vec::new()),
        ControlFlow::Coordinate(coordination) => coordinate(coordination),
    }
}

fn coordinate(coordination: Coordination) -> (Opcode, Vec<Setting>) {
    use fields::{control::TARGET, coordination::*};
    match coordination {
        Coordination::JumpUnlessCore { core, target } => {
            (Opcode::JumpUnlessCore, vec![set(CORE, core), set(TARGET, target)])
        }
        Coordination::JumpUnlessTurn { target } => (Opcode::JumpUnlessTurn, vec![set(TARGET, target)]),
        Coordination::MoveSpill { offset } => (Opcode::MoveSpill, vec![set(OFFSET, offset)]),
        Coordination::Barrier => (Opcode::Barrier, Vec::new()),
        Coordination::AwaitStores { count } => (Opcode::AwaitStores, vec![set(STORES, count)]),
    }
}
