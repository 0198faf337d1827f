//! What each kind of node computes, in floats.

use super::elementwise;
use super::function::Precision;
use super::matrix::Matrix;
use super::node::{Node, Op, Reduction};
use super::windows::{Filters, convolve, pool};
use crate::ir::index_map::FILL;
use crate::ir::tensor::{Runs, Tensor};
use itertools::iproduct;

pub fn evaluate(node: &Node, inputs: &[&Tensor], precision: Precision) -> Tensor {
    crate::interrupt::check();
    let x = inputs[0];
    let shape = &node.shape[..];
    let values = match &node.op {
        _ if node.elements() == 0 => Vec::new(),
        Op::Input | Op::Constant(_) | Op::Reshape | Op::Previous | Op::Carry => x.values.clone(),
        Op::Unary(_) | Op::Binary(_) | Op::Quantize(_) => {
            let mut values = x.broadcast(shape);
            elementwise::apply(node, &mut values, &inputs[1..], precision);
            values
        }
        Op::Conv { slides, groups } => convolve(&x.values, x.shape[0], &Filters::of(inputs[1], *groups), *slides),
        Op::Dense => {
            let depth = inputs[1].shape[1];
            Matrix::new(&x.values, depth).times(Matrix::new(&inputs[1].values, depth).transposed())
        }
        Op::Pool { slides, reduction } => pool(x, *slides, *reduction),
        Op::Reduce(reduction) => reduce(&x.values, &x.shape, shape, *reduction),
        Op::ArgMax { axis, last } => arg_max(x, *axis, *last),
        Op::TopK { axis, indices } => top_k(x, *axis, shape[*axis], *indices),
        Op::Lookup => {
            let width = inputs[1].shape[1];
            x.values.iter().flat_map(|&row| &inputs[1].values[row as usize * width..][..width]).copied().collect()
        }
        Op::Gather { sources, fill } => {
            sources.iter().map(|&source| if source == FILL { *fill } else { x.values[source as usize] }).collect()
        }
        Op::Concat { axis } => {
            let outer: usize = shape[..*axis].iter().product();
            let chunks = iproduct!(0..outer, inputs).map(|(index, input)| {
                let length = input.values.len() / outer;
                &input.values[index * length..][..length]
            });
            chunks.flatten().copied().collect()
        }
    };
    Tensor::new(shape, values)
}

impl Reduction {
    pub(super) fn start(self) -> f64 {
        if self == Self::Sum { 0.0 } else { f64::NEG_INFINITY }
    }

    pub(super) fn join(self, a: f64, b: f64) -> f64 {
        if self == Self::Sum { a + b } else { a.max(b) }
    }
}

/// The shape `to` broadcasts to the values' own.
pub fn reduce(values: &[f64], from: &[usize], to: &[usize], reduction: Reduction) -> Vec<f64> {
    let mut totals = vec![reduction.start(); to.iter().product()];
    let Runs { length, repeats, starts } = Runs::new(to, from);
    for (run, start) in values.chunks(length).zip(starts) {
        let totals = &mut totals[start as usize..];
        match repeats {
            true => totals[0] = run.iter().fold(totals[0], |total, &value| reduction.join(total, value)),
            false => totals.iter_mut().zip(run).for_each(|(total, &value)| *total = reduction.join(*total, value)),
        }
    }
    totals
}

pub fn top_k(x: &Tensor, axis: usize, count: usize, indices: bool) -> Vec<f64> {
    let size = x.shape[axis];
    let inner = x.shape[axis + 1..].iter().product::<usize>();
    let mut results = vec![0.0; x.values.len() / size * count];
    for ((outer, block), offset) in iproduct!(x.values.chunks(size * inner).enumerate(), 0..inner) {
        // Adding zero makes the two zeros equal.
        let at = |index: usize| block[index * inner + offset] + 0.0;
        let mut ranked: Vec<usize> = (0..size).collect();
        ranked.sort_by(|&a, &b| at(b).total_cmp(&at(a)));
        for (rank, &index) in ranked[..count].iter().enumerate() {
            results[(outer * count + rank) * inner + offset] = if indices { index as f64 } else { at(index) };
        }
    }
    results
}

fn arg_max(x: &Tensor, axis: usize, last: bool) -> Vec<f64> {
    let size = x.shape[axis];
    let inner = x.shape[axis + 1..].iter().product::<usize>();
    let winners = iproduct!(x.values.chunks(size * inner), 0..inner).map(|(block, offset)| {
        let at = |index: usize| block[index * inner + offset];
        (0..size)
            .fold(0, |best, index| if at(index) > at(best) || last && at(index) == at(best) { index } else { best })
    });
    winners.map(|index| index as f64).collect()
}
