//! Blocks and BF16 against the Python packages `gfloat` and `ml_dtypes`. `tests/oracle/mx_vectors.py` wrote down
//! their results.

use safetensors::SafeTensors;

use super::*;

const VECTORS: &[u8] = include_bytes!("../../../tests/oracle/vectors/mx.safetensors");
const FORMATS: [(&str, Element); 3] =
    [("mxint8", Element::Int8), ("mxfp8", Element::Fp8), ("mxfp4", Element::Fp4)];

fn bytes(name: &str) -> &'static [u8] {
    SafeTensors::deserialize(VECTORS).unwrap().tensor(name).unwrap().data()
}

fn numbers(name: &str) -> Vec<f32> {
    bytes(name).as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

#[test]
fn each_block_has_gfloats_scale_and_codes() {
    let blocks = numbers("blocks");
    for (name, element) in FORMATS {
        let expected = bytes(&format!("{name}.codes")).chunks(1 + BLOCK_LENGTH);
        assert_eq!(expected.len() * BLOCK_LENGTH, blocks.len());
        for (values, expected) in blocks.chunks(BLOCK_LENGTH).zip(expected) {
            let block = Block::cut(element, values);
            assert_eq!(block.exponent + SCALE_BIAS, i32::from(expected[0]), "{name}: {values:?}");
            for (index, &code) in expected[1..].iter().enumerate() {
                // gfloat keeps the sign of a number that rounds to zero. Here zero has one code.
                let is_minus_zero = element != Element::Int8 && code == 1 << (element.bits() - 1);
                let units = block.units[index];
                assert_eq!(element.code(units), if is_minus_zero { 0 } else { code }, "{name}: {values:?}");
                assert_eq!(element.units(code), units, "{name}: {values:?}");
            }
        }
    }
}

#[test]
fn a_matrix_in_blocks_has_gfloats_values() {
    for (name, element) in FORMATS {
        let stored =
            Storage::Blocks(element).round_all(numbers("blocks").into_iter().map(f64::from), BLOCK_LENGTH);
        assert_eq!(stored, numbers(&format!("{name}.values")), "{name}");
    }
}

#[test]
fn bf16_is_that_of_ml_dtypes() {
    let rounded =
        numbers("numbers").into_iter().map(|number| Storage::Bf16.round(number.into()).to_le_bytes());
    assert_eq!(Vec::from_iter(rounded).as_flattened(), bytes("bf16"));
}

/// Neither package has this step, which comes before their rounding.
#[test]
fn a_number_beyond_the_limits_becomes_plus_zero_or_saturates() {
    let smallest = 0.5f32.powi(50);
    let largest = 2f32.powi(50);
    for sign in [1.0, -1.0] {
        for (magnitude, expected) in [
            (0.0, 0.0),
            (f32::MIN_POSITIVE.next_down(), 0.0),
            (smallest.next_down(), 0.0),
            (smallest, sign * smallest),
            (largest.next_down(), sign * largest.next_down()),
            (largest.next_up(), sign * largest),
            (f32::INFINITY, sign * largest),
        ] {
            assert_eq!(limited(sign * magnitude).to_bits(), expected.to_bits(), "{}", sign * magnitude);
        }
    }
}
