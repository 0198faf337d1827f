//! The reference: the integer graph in plain loops. Every other engine must agree with it in every bit.

use super::{Combine, Graph, Join, Linear, Map, Node, Op, Reduce, Step, Window};
use crate::ir::index_map::FILL;
use itertools::iproduct;
use multiversion::multiversion;

impl Graph {
    /// Runs the first frame after reset, given the codes for each input port. Returns every node's tensor.
    pub fn run(&self, inputs: &[&[i64]]) -> Vec<Vec<i64>> {
        self.run_next(inputs, &mut Default::default())
    }

    /// The same, but only the output ports' tensors are returned, and each other is kept no longer than it is needed.
    pub fn run_to_outputs(&self, inputs: &[&[i64]]) -> Vec<Vec<i64>> {
        if self.has_feedback() {
            let tensors = self.run(inputs);
            return self.outputs.iter().map(|&id| tensors[id].clone()).collect();
        }
        let mut tensors = vec![Vec::new(); self.nodes.len()];
        let mut readers = self.reader_counts();
        let mut inputs = inputs.iter();
        for (id, node) in self.nodes.iter().enumerate() {
            tensors[id] = if node.op == Op::Input {
                inputs.next().map_or(Vec::new(), |codes| codes.to_vec())
            } else {
                node.evaluate(&tensors)
            };
            for &input in &node.inputs {
                readers[input] -= 1;
                if readers[input] == 0 {
                    tensors[input] = Vec::new();
                }
            }
        }
        let output = |&id: &usize| {
            readers[id] -= 1;
            if readers[id] == 0 { std::mem::take(&mut tensors[id]) } else { tensors[id].clone() }
        };
        self.outputs.iter().map(output).collect()
    }
}

impl Node {
    /// `tensors` holds those of the nodes before this one.
    pub(super) fn evaluate(&self, tensors: &[Vec<i64>]) -> Vec<i64> {
        crate::interrupt::check();
        let input = |index: usize| -> &[i64] { &tensors[self.inputs[index]] };
        match &self.op {
            Op::Input => Vec::new(),
            Op::Feedback(feedback) => feedback.first.clone(),
            Op::Map(map) => input(0)
                .iter()
                .zip(map.classes.iter().cycle())
                .map(|(&x, &class)| map.step.apply(x, class as usize))
                .collect(),
            Op::Window(window) => slide(window, input(0)),
            Op::Join(join) => input(0).iter().zip(input(1)).map(|(&a, &b)| combine(join, a, b)).collect(),
            Op::Gather { sources, fill } => sources
                .sources()
                .into_iter()
                .map(|from| if from == FILL { *fill } else { input(0)[from as usize] })
                .collect(),
            Op::Concat { chunks } => {
                let turns = iproduct!(0..input(0).len() / chunks[0], chunks.iter().enumerate());
                turns.flat_map(|(turn, (index, &chunk))| &input(index)[turn * chunk..][..chunk]).copied().collect()
            }
        }
    }
}

impl Map {
    /// To the element at this place in the stream.
    pub fn apply(&self, x: i64, element: usize) -> i64 {
        self.step.apply(x, self.classes[element % self.classes.len()] as usize)
    }
}

impl Step {
    pub fn apply(&self, x: i64, class: usize) -> i64 {
        match self {
            Self::Linear(linear) => scale(linear, x, class),
            Self::Table { first, tables } => {
                tables[class][(x - first).clamp(0, tables[class].len() as i64 - 1) as usize]
            }
            Self::Thresholds { base, thresholds } => {
                base + thresholds[class].partition_point(|&threshold| threshold <= x) as i64
            }
            Self::LowBits(bits) => x.rem_euclid(1 << bits),
        }
    }
}

fn scale(linear: &Linear, x: i64, class: usize) -> i64 {
    let pieces = &linear.pieces[class];
    let piece = pieces[pieces[1..].partition_point(|piece| piece.start <= x)];
    let product = i128::from(x) * i128::from(piece.multiplier) + piece.offset;
    let mut result = product >> linear.shift;
    let remainder = product - (result << linear.shift);
    if linear.ties.is_some_and(|guard| remainder < 1 << guard) && (result % 2 != 0) != piece.odd {
        result -= 1;
    }
    result.max(linear.clamp.low.into()).min(linear.clamp.high.into()) as i64
}

fn combine(join: &Join, a: i64, b: i64) -> i64 {
    let a = join.gains[0] * a + join.offsets[0];
    let b = join.gains[1] * b + join.offsets[1];
    match join.combine {
        Combine::Add => a + b,
        Combine::Mul => a * b,
        Combine::Max => a.max(b),
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn slide(window: &Window, input: &[i64]) -> Vec<i64> {
    // Vector instructions multiply no more than 32 bits.
    let is_narrow = input.iter().chain([&window.fill]).all(|&code| i32::try_from(code).is_ok());
    let Window { slides: [rows, columns], groups, depth, filters, .. } = *window;
    let mut output = Vec::with_capacity(window.output_pixels() * groups * filters);
    let mut operands = Vec::new();
    for (oy, ox, group) in iproduct!(0..rows.outputs, 0..columns.outputs, 0..groups) {
        operands.clear();
        for (ky, kx) in iproduct!(0..rows.kernel, 0..columns.kernel) {
            match (rows.source(oy, ky), columns.source(ox, kx)) {
                (Some(y), Some(x)) => {
                    let codes = &input[((y * columns.size + x) * groups + group) * depth..][..depth];
                    operands.extend(codes.iter().map(|&code| if window.bipolar { 2 * code - 1 } else { code }));
                }
                _ => operands.extend(std::iter::repeat_n(window.fill, depth)),
            }
        }
        for filter in group * filters..(group + 1) * filters {
            output.push(match &window.reduce {
                Reduce::Dot(weights) if is_narrow => {
                    let mut sum = 0;
                    for (&x, &w) in operands.iter().zip(&weights[filter * operands.len()..]) {
                        sum += i64::from(x as i32) * i64::from(w);
                    }
                    sum
                }
                Reduce::Dot(weights) => {
                    operands.iter().zip(&weights[filter * operands.len()..]).map(|(x, &w)| x * i64::from(w)).sum()
                }
                Reduce::Sum => operands.iter().sum(),
                Reduce::Max => operands.iter().copied().fold(i64::MIN, i64::max),
            });
        }
    }
    output
}
