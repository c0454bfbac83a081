use super::*;

/// Every factor from 2^-20 to 2^20, with both signs.
fn factors() -> impl Iterator<Item = f32> {
    let steps = 1 << (FACTOR_BITS - 1);
    let significands = move |exponent| {
        (steps..2 * steps)
            .map(move |units| (f64::from(units) / f64::from(steps) * power_of_two(exponent)) as f32)
    };
    (-20..20).flat_map(significands).flat_map(|x| [x, -x])
}

#[test]
fn each_function_is_near_its_formula() {
    use Function::*;
    for x in factors() {
        let error = |function: Function| f64::from(function.apply(x)) - function.exact(x.into());
        for function in [Reciprocal, InverseRoot].into_iter().chain((x.abs() < 32.0).then_some(Exp2)) {
            assert!((error(function) / function.exact(x.into())).abs() < 7e-4, "{function:?}({x})");
        }
        assert!(error(Log2).abs() < 1e-4 + 5e-4 * Log2.exact(x.into()).abs(), "log2({x})");
        for (function, tolerance) in [(GeluGate, 2e-3), (GeluSlope, 4e-3), (Sigmoid, 2e-3), (SiluSlope, 5e-3)]
        {
            assert!(error(function).abs() < tolerance, "{function:?}({x}) is off by {}", error(function));
        }
    }
}

#[test]
fn functions_stay_within_the_limits_at_the_ends_of_their_ranges() {
    for function in Function::ALL {
        for x in [0.0, SMALLEST, -SMALLEST, LARGEST, -LARGEST] {
            let result = function.apply(x);
            assert_eq!(result, limited(result), "{function:?}({x})");
        }
    }
    assert_eq!([-32.0, -31.0, 0.0].map(|x| Function::Exp2.apply(x)), [0.0, 0.5f32.powi(31), 1.0]);
    assert_eq!([-LARGEST, LARGEST].map(|x| Function::Sigmoid.apply(x)), [0.0, 1.0]);
}

#[test]
fn a_code_reads_back_as_its_element() {
    for element in Element::ALL {
        for units in -element.most_units()..=element.most_units() {
            let nearest = element.nearest_units(f64::from(units) * power_of_two(element.unit_exponent()));
            assert_eq!(element.units(element.code(nearest)), nearest, "{element:?}");
        }
    }
}

#[test]
fn cutting_a_block_again_keeps_its_values() {
    let mut random = crate::numerics::random::Random::keyed(&[7]);
    for element in Element::ALL {
        let values =
            (0..100 * BLOCK_LENGTH).map(|_| (random.fraction() - 0.5) * power_of_two(random.below(9) as i32));
        let once = Storage::Blocks(element).round_all(values, 100);
        assert_eq!(Storage::Blocks(element).round_all(once.iter().map(|&value| value.into()), 100), once);
        assert!(once.iter().all(|&value| Storage::Bf16.round(value.into()) == value));
    }
}
