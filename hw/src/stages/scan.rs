//! Convolutions, dense layers, pools and copies: a walk over the input, and a reduction of what it reads.

use super::accumulate::accumulate;
use super::{Frame, Results};
use crate::blocks::sum::{Sum, tree};
use crate::blocks::{counter, walker};
use crate::builder::{Module, Value};
use hwgen_compiler::design::{Image, Purpose, Scan, ScanOp};
use itertools::{Itertools, iproduct};

#[derive(Clone, Copy)]
enum Factor {
    Number(Value),
    /// One bit: +1 when set, and -1 when clear.
    Sign(Value),
}

impl Factor {
    fn number(self, m: &mut Module) -> Value {
        match self {
            Self::Number(value) => value,
            Self::Sign(positive) => m.mux("signum", positive, Value::ONE, Value::constant(-1)),
        }
    }
}

pub fn build(m: &mut Module, frame: &Frame, scan: &Scan) -> Results {
    let step = walker::build(m, &scan.walk, &frame.rings[0], frame.go);
    let lanes = m.pipelined(Value::ONE, |m| {
        m.comment("The operands. A tap in the padding gives the fill.");
        let taps = step
            .taps
            .iter()
            .map(|(real, codes)| codes.iter().map(|&code| operand(m, scan, code, *real)).collect_vec())
            .collect_vec();
        let of_group = |group: usize| {
            taps.iter().flat_map(|lanes| &lanes[group * scan.simd..][..scan.simd]).copied().collect_vec()
        };
        let numbers =
            |m: &mut Module, factors: Vec<Factor>| factors.into_iter().map(|factor| factor.number(m)).collect_vec();
        let partials = match &scan.op {
            ScanOp::Copy => return numbers(m, taps.concat()),
            ScanOp::Dot(image) => {
                let weights = weights(m, image, frame.go);
                m.comment("Each result's products, and their sum.");
                let filters = iproduct!(0..scan.groups, 0..scan.pe).zip(weights.chunks(taps.len() * scan.simd));
                filters
                    .map(|((group, _), weights)| dot(m, &of_group(group), weights, frame.stage.use_dsp))
                    .collect_vec()
            }
            op => {
                let reduce = |group| {
                    tree(numbers(m, of_group(group)), |a, b| {
                        if *op == ScanOp::Max { m.larger("largest", a, b) } else { m.add("partial", a, b) }
                    })
                };
                (0..scan.groups).filter_map(reduce).collect_vec()
            }
        };
        accumulate(m, frame, &step, &partials, scan.op == ScanOp::Max)
    });
    Results { can_go: step.can_go, gives: step.ends, lanes, startup: step.startup }
}

fn operand(m: &mut Module, scan: &Scan, code: Value, real: Value) -> Factor {
    let factor = if scan.bipolar { Factor::Sign(code) } else { Factor::Number(code) };
    if real.known() == Some(1) {
        return factor;
    }
    let number = factor.number(m);
    Factor::Number(m.mux("operand", real, number, Value::constant(scan.fill.into())))
}

/// The current word's weights, in stage 1.
fn weights(m: &mut Module, image: &Image, go: Value) -> Vec<Factor> {
    m.comment("The weights: one word for each step, over and over.");
    let (values, word) = (image.values(), counter::modulo(m, "weight_word", image.words, go).index);
    let stored = |&weight: &i32| if image.bipolar { i128::from(weight > 0) } else { weight.into() };
    let columns =
        (0..image.fields).map(|field| values[field..].iter().step_by(image.fields).map(stored).collect()).collect_vec();
    m.lookup("weight", Purpose::Weights, word, &columns, 1)
        .into_iter()
        .map(if image.bipolar { Factor::Sign } else { Factor::Number })
        .collect()
}

fn dot(m: &mut Module, operands: &[Factor], weights: &[Factor], use_dsp: bool) -> Value {
    let mut sum = Sum::default();
    for pair in operands.iter().copied().zip(weights.iter().copied()) {
        match pair {
            (Factor::Sign(a), Factor::Sign(b)) => {
                sum.add_multiple(m.differs("opposite", a, b), -2);
                sum.add(Value::ONE);
            }
            (Factor::Sign(positive), Factor::Number(value)) | (Factor::Number(value), Factor::Sign(positive)) => {
                match positive.known() {
                    Some(positive) => sum.add_multiple(value, 2 * positive - 1),
                    None => {
                        let negated = m.subtract("negated", Value::ZERO, value);
                        sum.add(m.mux("product", positive, value, negated));
                    }
                }
            }
            (Factor::Number(operand), Factor::Number(weight)) => {
                sum.add_product(m, operand, weight, use_dsp && weight.known().is_none())
            }
        }
    }
    sum.total(m, "partial")
}
