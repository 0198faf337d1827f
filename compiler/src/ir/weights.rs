//! Recovers integer weights from their real values, however the model spells its quantizer.

use crate::Range;
use itertools::Itertools;
use rayon::prelude::*;

/// 16-bit codes less a zero point.
const MAX_CODE: f64 = 65535.0;
/// Two roundings to float32.
const TOLERANCE: f64 = 1.0 / (1 << 22) as f64;
/// Fewer weights are not worth another thread.
const LEAST_SHARE: usize = 1 << 13;

pub struct Weights {
    pub codes: Vec<i32>,
    /// One for each filter.
    pub steps: Vec<f64>,
}

/// Finds a step for each filter of `length` weights of which all are multiples. `None` if they are not quantized.
/// Takes the narrowest codes, and among those the steps that are cheapest to requantize.
pub fn recover(real: &[f64], length: usize) -> Option<Weights> {
    recover_if(real, length, |_| true)
}

/// The same, among the codes that `suit`.
pub fn recover_if(real: &[f64], length: usize, suit: impl Fn(&[i32]) -> bool) -> Option<Weights> {
    let filters = || real.par_chunks(length).with_min_len(LEAST_SHARE.div_ceil(length));
    let exact: Option<Vec<(Span, f64)>> = filters()
        .map(|weights| {
            let span = Span::of(weights);
            Some((span, divisor(magnitudes(weights), span.most())?))
        })
        .collect();
    let (spans, candidates): (Vec<Span>, _) = match exact {
        Some(exact) => {
            let most = exact.iter().map(|(span, _)| span.most()).fold(0.0, f64::max);
            let shared = divisor(exact.iter().filter(|(span, _)| span.most() > 0.0).map(|(_, step)| *step), most);
            let for_all = |step: f64| vec![step; exact.len()];
            let candidates = [
                shared.and_then(|step| power_of_two(step, most)).map(for_all),
                exact.iter().map(|(span, step)| power_of_two(*step, span.most())).collect(),
                shared.map(for_all),
                Some(exact.iter().map(|(_, step)| *step).collect()),
            ];
            (exact.iter().map(|(span, _)| *span).collect(), candidates)
        }
        None => {
            let steps: Vec<f64> = filters().map(near_divisor).collect::<Option<_>>()?;
            (filters().map(Span::of).collect(), [None, None, None, Some(steps)])
        }
    };
    // Steps that are not powers of two need a multiplier afterwards, which is worth a few bits here.
    let priced = candidates
        .into_iter()
        .zip([0, 0, 3, 3])
        .filter_map(|(steps, surcharge)| steps.map(|steps| (bits(&spans, &steps) + surcharge, steps)));
    priced.sorted_by_key(|(cost, _)| *cost).find_map(|(_, steps)| {
        let mut codes = vec![0; real.len()];
        codes.par_chunks_mut(length).zip(filters()).zip(&steps).for_each(|((codes, weights), &step)| {
            codes.iter_mut().zip(weights).for_each(|(own, &weight)| *own = code(weight, step));
        });
        suit(&codes).then_some(Weights { codes, steps })
    })
}

/// Of a filter's weights.
#[derive(Clone, Copy)]
struct Span {
    ends: [f64; 2],
    least_magnitude: f64,
}

impl Span {
    fn of(weights: &[f64]) -> Self {
        let mut span = Self { ends: [weights[0]; 2], least_magnitude: f64::INFINITY };
        let lesser = |a: f64, b: f64| if a < b { a } else { b };
        for &weight in weights {
            span.ends = [lesser(span.ends[0], weight), -lesser(-span.ends[1], -weight)];
            span.least_magnitude = lesser(span.least_magnitude, weight.abs());
        }
        span
    }

    fn most(self) -> f64 {
        self.ends[1].max(-self.ends[0])
    }
}

/// The weight is next to a multiple of the step, so ties need no care.
fn code(weight: f64, step: f64) -> i32 {
    (weight / step + 0.5f64.copysign(weight)) as i32
}

fn bits(spans: &[Span], steps: &[f64]) -> u32 {
    let each = || spans.iter().zip(steps);
    if each().all(|(span, &step)| [span.least_magnitude, span.most()].map(|weight| code(weight, step)) == [1, 1]) {
        return 1;
    }
    Range::spanning(each().flat_map(|(span, &step)| span.ends.map(|end| code(end, step).into()))).bits()
}

fn magnitudes(weights: &[f64]) -> impl Iterator<Item = f64> + Clone {
    weights.iter().map(|weight| weight.abs()).filter(|&weight| weight != 0.0)
}

/// The greatest common divisor, if `most` has a code in it. The remainder of two floats is exact, so Euclid's algorithm
/// applies.
fn divisor(magnitudes: impl Iterator<Item = f64>, most: f64) -> Option<f64> {
    let mut step = 0.0;
    for mut weight in magnitudes {
        if step != 0.0 && f64::from(code(weight, step)) * step == weight {
            continue;
        }
        while weight != 0.0 {
            (step, weight) = (weight, step % weight);
        }
        if step < most / MAX_CODE {
            return None;
        }
    }
    Some(if step == 0.0 { 1.0 } else { step })
}

/// The greatest that divides the step, if `most` has a code in it.
fn power_of_two(step: f64, most: f64) -> Option<f64> {
    let mut powers = (0..17).map(|halvings| libm::exp2(libm::log2(step).floor() - f64::from(halvings)));
    powers.find(|power| (step / power).fract() == 0.0).filter(|power| most / power <= MAX_CODE)
}

/// For weights that were multiplied out and rounded to float32.
fn near_divisor(weights: &[f64]) -> Option<f64> {
    let Some(least) = magnitudes(weights).reduce(f64::min) else { return Some(1.0) };
    let most = magnitudes(weights).fold(0.0, f64::max);
    let divides = |step: &f64| {
        magnitudes(weights).all(|weight| (weight - (weight / step).round() * step).abs() <= TOLERANCE * weight)
    };
    (1..).map(|code| least / f64::from(code)).take_while(|step| most / step <= MAX_CODE + 0.5).find(divides)
}

#[cfg(test)]
mod tests {
    use super::recover;

    const CODES: [i32; 8] = [-127, 3, 0, 88, 5, -19, 126, 41];

    fn real(steps: [f64; 2], round: fn(f64) -> f64) -> Vec<f64> {
        CODES.iter().enumerate().map(|(index, &code)| round(f64::from(code) * steps[index / 4])).collect()
    }

    #[test]
    fn finds_the_codes_behind_any_scale() {
        for steps in [[0.25, 0.25], [0.5, 1.0 / 64.0], [f64::from(0.0137f32), f64::from(0.71f32)]] {
            let weights = recover(&real(steps, |x| x), 4).unwrap();
            assert_eq!((&weights.codes[..], &weights.steps[..]), (&CODES[..], &steps[..]));
        }
        assert_eq!(recover(&real([0.0137, 0.71], |x| x as f32 as f64), 4).unwrap().codes, CODES);
    }

    #[test]
    fn float_weights_are_not_taken_for_codes() {
        let floats: Vec<f64> = (1..40).map(|index| f64::from((index as f32).sin())).collect();
        assert!(recover(&floats, floats.len()).is_none());
    }
}
