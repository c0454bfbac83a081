//! The settings of an ECP5's PLL.

use std::ops::RangeInclusive;

use crate::hdl::{BIT, Definition};

const TEMPLATE: &str = include_str!("../../rtl-templates/ecp5_pll.v");

const LARGEST_DIVIDER: u32 = 128;
const LARGEST_MULTIPLIER: u32 = 80;
const PHASE_DETECTOR_MHZ: RangeInclusive<f64> = 3.125..=400.0;
const VCO_MHZ: RangeInclusive<f64> = 400.0..=800.0;
const BEST_VCO_MHZ: f64 = 600.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pll {
    divide: u32,
    multiply: u32,
    vco_ratio: u32,
    pub output_mhz: f64,
}

impl Pll {
    /// The fastest clock that does not exceed `wanted_mhz`, with the least division.
    pub fn new(oscillator_mhz: f64, wanted_mhz: f64) -> Option<Self> {
        let dividers = (1..=LARGEST_DIVIDER)
            .filter(|&divide| PHASE_DETECTOR_MHZ.contains(&(oscillator_mhz / f64::from(divide))));
        let ratios =
            dividers.flat_map(|divide| (1..=LARGEST_MULTIPLIER).map(move |multiply| (divide, multiply)));
        let candidates = ratios.map(|(divide, multiply)| {
            let output_mhz = oscillator_mhz * f64::from(multiply) / f64::from(divide);
            let vco_ratio = ((BEST_VCO_MHZ / output_mhz).round() as u32).clamp(2, LARGEST_DIVIDER);
            Self { divide, multiply, vco_ratio, output_mhz }
        });
        candidates
            .filter(|pll| pll.output_mhz <= wanted_mhz)
            .filter(|pll| VCO_MHZ.contains(&(pll.output_mhz * f64::from(pll.vco_ratio))))
            .reduce(|best, pll| if pll.output_mhz > best.output_mhz { pll } else { best })
    }

    pub fn definition(&self, prefix: &str) -> Definition {
        let name = format!("{prefix}_pll");
        let verilog = TEMPLATE.replace("__NAME__", &name);
        Definition::external(name, verilog, &[("oscillator", BIT)], &[("fast", BIT), ("locked", BIT)])
            .with_parameters(&[
                ("DIVIDE", self.divide.into()),
                ("MULTIPLY", self.multiply.into()),
                ("VCO_RATIO", self.vco_ratio.into()),
            ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_is_the_fastest_that_is_not_too_fast() {
        assert_eq!(
            Pll::new(25.0, 50.0),
            Some(Pll { divide: 1, multiply: 2, vco_ratio: 12, output_mhz: 50.0 })
        );
        assert_eq!(Pll::new(12.0, 50.0).unwrap().output_mhz, 48.0);
        assert_eq!(Pll::new(25.0, 41.0).unwrap().output_mhz, 40.625);
        assert_eq!(Pll::new(25.0, 3.0), None);
        assert_eq!(Pll::new(f64::NAN, 50.0), None);
    }
}
