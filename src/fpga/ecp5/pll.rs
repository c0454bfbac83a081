//! The settings of an ECP5's PLL, within the limits of Lattice's datasheet.

use std::ops::RangeInclusive;

use crate::fpga::pll_ports;

const TEMPLATE: &str = include_str!("../../../rtl-templates/fpga/ecp5_pll.v");

const LARGEST_DIVIDER: u32 = 128;
/// Below this range the PLL does not report that it has locked, and so the chip would stay in reset.
const PHASE_DETECTOR_MHZ: RangeInclusive<f64> = 10.0..=400.0;
/// The input takes no faster clock, and a slower one would be below the phase detector's range.
pub const OSCILLATOR_MHZ: RangeInclusive<f64> = 10.0..=400.0;
const OUTPUT_MHZ: RangeInclusive<f64> = 3.125..=400.0;
const VCO_MHZ: RangeInclusive<f64> = 400.0..=800.0;
/// The middle of the VCO's range, which has the most margin.
const BEST_VCO_MHZ: f64 = 600.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pll {
    /// The phase detector runs at the oscillator's frequency divided by this.
    divide: u32,
    /// The VCO runs at the phase detector's frequency times this.
    multiply: u32,
    /// The output runs at the VCO's frequency divided by this.
    vco_ratio: u32,
    pub output_mhz: f64,
}

impl Pll {
    /// The settings for the fastest clock that is at most `wanted_mhz` and that `suits` accepts. Among equal clocks it
    /// prefers the fastest phase detector, and then the VCO nearest to the middle of its range.
    pub fn new(oscillator_mhz: f64, wanted_mhz: f64, suits: impl Fn(f64) -> bool) -> Option<Self> {
        let ratios = || 1..=LARGEST_DIVIDER;
        let vco_mhz = |divide: u32, multiply: u32| oscillator_mhz * f64::from(multiply) / f64::from(divide);
        let loops = ratios()
            .filter(|&divide| {
                OSCILLATOR_MHZ.contains(&oscillator_mhz) && PHASE_DETECTOR_MHZ.contains(&vco_mhz(divide, 1))
            })
            .flat_map(|divide| ratios().map(move |multiply| (divide, multiply)))
            .filter(|&(divide, multiply)| VCO_MHZ.contains(&vco_mhz(divide, multiply)));
        let candidates = loops.flat_map(|(divide, multiply)| {
            // The clock is worked out with a single division, so that equal ratios give exactly equal clocks.
            let output_mhz = move |vco_ratio| vco_mhz(divide * vco_ratio, multiply);
            ratios().map(move |vco_ratio| Self {
                divide,
                multiply,
                vco_ratio,
                output_mhz: output_mhz(vco_ratio),
            })
        });
        let rank = |pll: &Self| {
            let hertz = (pll.output_mhz * 1e6).round() as i64;
            (-hertz, pll.divide, (vco_mhz(pll.divide, pll.multiply) - BEST_VCO_MHZ).abs() as u32)
        };
        candidates
            .filter(|pll| {
                pll.output_mhz <= wanted_mhz && OUTPUT_MHZ.contains(&pll.output_mhz) && suits(pll.output_mhz)
            })
            .min_by_key(rank)
    }

    pub fn definition(&self, prefix: &str) -> pll_ports::Unit {
        let name = format!("{prefix}_pll");
        let verilog = TEMPLATE.replace("__NAME__", &name);
        let parameters = [
            ("DIVIDE", self.divide.into()),
            ("MULTIPLY", self.multiply.into()),
            ("VCO_RATIO", self.vco_ratio.into()),
        ];
        pll_ports::Unit::external(&name, &verilog, &parameters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chip::uart_top::cycles_per_bit;

    fn any_clock(oscillator_mhz: f64, wanted_mhz: f64) -> Option<Pll> {
        Pll::new(oscillator_mhz, wanted_mhz, |_| true)
    }

    #[test]
    fn the_clock_is_the_fastest_that_is_not_too_fast() {
        assert_eq!(
            any_clock(25.0, 50.0),
            Some(Pll { divide: 1, multiply: 24, vco_ratio: 12, output_mhz: 50.0 })
        );
        assert_eq!(any_clock(12.0, 50.0).unwrap().output_mhz, 50.0);
        assert_eq!(any_clock(25.0, 41.0).unwrap().output_mhz, 737.5 / 18.0);
        for (oscillator_mhz, wanted_mhz) in [(25.0, 3.0), (8.0, 50.0), (500.0, 50.0), (f64::NAN, 50.0)] {
            assert_eq!(any_clock(oscillator_mhz, wanted_mhz), None);
        }
    }

    #[test]
    fn every_clock_that_can_time_the_uart_is_made_within_the_datasheet() {
        for oscillator_mhz in [10.0, 12.0, 16.0, 25.0, 27.0, 48.0, 100.0, 400.0] {
            for wanted_mhz in (9..=120).map(f64::from) {
                let pll = Pll::new(oscillator_mhz, wanted_mhz, |mhz| cycles_per_bit(mhz).is_some()).unwrap();
                let compared_mhz = oscillator_mhz / f64::from(pll.divide);
                let vco_mhz = compared_mhz * f64::from(pll.multiply);
                assert!(compared_mhz >= 10.0 && (399.999..800.001).contains(&vco_mhz), "{pll:?}");
                assert!((vco_mhz / f64::from(pll.vco_ratio) - pll.output_mhz).abs() < 1e-9, "{pll:?}");
                assert!(
                    (0.95 * wanted_mhz..=wanted_mhz).contains(&pll.output_mhz),
                    "{pll:?} for {wanted_mhz}"
                );
            }
        }
    }
}
