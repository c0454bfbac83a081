//! The constant tables behind exp, log and GELU.

use super::{Format, LOG_INTEGER_BITS};

/// The most fraction bits of a logarithm. Each further bit would double the `exp2` and `log2` tables.
const MAX_LOG_FRACTION: u32 = 10;
/// GELU's tables cover inputs from -4 to 4. Outside that range GELU is nearly zero, or nearly its input.
const GELU_INDEX_INTEGER_BITS: i32 = 3;
/// The fewest fraction bits of the index of GELU's tables, which keeps their error small at 8 bits.
const MIN_GELU_INDEX_FRACTION: i32 = 4;
/// GELU's slope rises a little above 1, so an entry needs one integer bit besides its sign.
const GELU_INTEGER_BITS: i32 = 2;
/// The widest entry of GELU's tables. More bits would be lost in the error of rounding the input to an index.
const MAX_GELU_BITS: u32 = 12;

/// The tables for one width of a multiplier's operands. Wider operands get finer tables.
#[derive(Clone, Debug)]
pub struct Tables {
    /// F, the fraction bits of a logarithm.
    pub log_fraction: u32,
    /// `2^(index / 2^F)`, with F + 2 fraction bits.
    pub exp2: Vec<i32>,
    /// `log2(1 + (index + 0.5) / 2^(F + 1))`, with F + 1 fraction bits.
    pub log2: Vec<i32>,
    /// GELU's input is floored and saturated to this format, and then indexes `gelu_gate` and `gelu_slope`.
    pub gelu_index: Format,
    /// The format of the entries of `gelu_gate` and `gelu_slope`. Both tables start at the most negative index.
    pub gelu_format: Format,
    /// `gelu(x) / x`, at the middle of each index's interval.
    pub gelu_gate: Vec<i32>,
    /// `gelu'(x)`, at the middle of each index's interval.
    pub gelu_slope: Vec<i32>,
}

impl Tables {
    pub fn new(operand_bits: u32) -> Self {
        let log_fraction = Self::log_fraction_for(operand_bits);
        let steps = 1 << log_fraction;
        let exp2 = (0..steps).map(|index| (f64::from(index) / f64::from(steps)).exp2());
        let log2 = (0..2 * steps).map(|index| (1.0 + (f64::from(index) + 0.5) / f64::from(2 * steps)).log2());

        let gelu_index =
            Format::q(GELU_INDEX_INTEGER_BITS, (log_fraction as i32 - 2).max(MIN_GELU_INDEX_FRACTION));
        let gelu_format =
            Format::q(GELU_INTEGER_BITS, operand_bits.min(MAX_GELU_BITS) as i32 - GELU_INTEGER_BITS);
        let gelu_table = |function: fn(f64) -> f64| -> Vec<i32> {
            (gelu_index.min()..=gelu_index.max())
                .map(|index| gelu_format.quantize(function((index as f64 + 0.5) * gelu_index.unit())))
                .collect()
        };
        Self {
            log_fraction,
            exp2: exp2.map(|value| (value * f64::from(4 * steps)).round() as i32).collect(),
            log2: log2.map(|value| (value * f64::from(2 * steps)).round() as i32).collect(),
            gelu_index,
            gelu_format,
            gelu_gate: gelu_table(Self::exact_gelu_gate),
            gelu_slope: gelu_table(Self::exact_gelu_slope),
        }
    }

    pub fn log_fraction_for(operand_bits: u32) -> u32 {
        (operand_bits / 2).min(MAX_LOG_FRACTION)
    }

    /// The format of every tensor that holds a logarithm.
    pub fn log_format(&self) -> Format {
        Format::q(LOG_INTEGER_BITS as i32, self.log_fraction as i32)
    }

    /// Fraction bits of the entries of `exp2`.
    #[inline]
    pub fn exp2_fraction(&self) -> u32 {
        self.log_fraction + 2
    }

    /// `gelu(x) / x`, in GELU's tanh form.
    pub fn exact_gelu_gate(x: f64) -> f64 {
        0.5 * (1.0 + (GELU_SCALE * (x + GELU_CUBIC * x.powi(3))).tanh())
    }

    /// `gelu'(x)`, in GELU's tanh form.
    pub fn exact_gelu_slope(x: f64) -> f64 {
        let gate = Self::exact_gelu_gate(x);
        gate + 2.0 * x * gate * (1.0 - gate) * GELU_SCALE * (1.0 + 3.0 * GELU_CUBIC * x * x)
    }
}

/// The square root of 2 / pi.
const GELU_SCALE: f64 = std::f64::consts::FRAC_2_SQRT_PI * std::f64::consts::FRAC_1_SQRT_2;
/// The coefficient of x^3 in GELU's tanh form.
const GELU_CUBIC: f64 = 0.044715;
