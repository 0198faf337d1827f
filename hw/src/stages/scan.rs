//! Convolutions, dense layers, pools and copies: a walk over the input, and a reduction of what it reads.

use super::accumulate::accumulate;
use super::{Frame, Results};
use crate::blocks::sum::{Sum, tree};
use crate::blocks::{counter, walker};
use crate::builder::{Module, Value};
use hwgen_compiler::design::{Image, Purpose, Scan, ScanOp, Sparse};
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
            ScanOp::Sparse(sparse) => {
                let (operands, weights) =
                    (picked(m, sparse, &step.taps[0].1, frame.go), weights(m, &sparse.weights, frame.go));
                let operands = operands.into_iter().map(|code| operand(m, scan, code, Value::ONE)).collect_vec();
                m.comment("Each result's products, and their sum.");
                let filters = operands.chunks(operands.len() / scan.pe).zip(weights.chunks(weights.len() / scan.pe));
                filters.map(|(operands, weights)| dot(m, operands, weights, frame.stage.use_dsp)).collect_vec()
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

/// The fields of an image's current word, in stage 1. It has one word for each step, over and over.
fn fields(m: &mut Module, name: &str, image: &Image, go: Value) -> Vec<Value> {
    let (values, word) = (image.values(), counter::modulo(m, &format!("{name}_word"), image.words, go).index);
    let stored = |&value: &i32| if image.bipolar { i128::from(value > 0) } else { value.into() };
    let columns =
        (0..image.fields).map(|field| values[field..].iter().step_by(image.fields).map(stored).collect()).collect_vec();
    m.lookup(name, Purpose::Weights, word, &columns, 1)
}

fn weights(m: &mut Module, image: &Image, go: Value) -> Vec<Factor> {
    m.comment("The weights.");
    fields(m, "weight", image, go).into_iter().map(if image.bipolar { Factor::Sign } else { Factor::Number }).collect()
}

fn picked(m: &mut Module, sparse: &Sparse, lanes: &[Value], go: Value) -> Vec<Value> {
    m.comment("Each multiplier picks the lane of its next weight that is not zero.");
    let picks = fields(m, "pick", &sparse.picks, go).into_iter().zip(&sparse.sources).map(|(pick, sources)| {
        let listed = sources.iter().map(|&lane| lanes[lane]).enumerate().collect_vec();
        m.select("picked", pick, &listed, listed[0].1)
    });
    picks.collect()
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
