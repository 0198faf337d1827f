//! How much each value moves the outputs, found in one pass from the outputs back.
//!
//! Steps have no slope, and yet pass noise on. Rounding counts as a line where it does not clip, and a comparison or a
//! choice of index as one that rises by 1 over the spread of what it compares.

use super::evaluate::{reduce, top_k};
use super::function::{Binary, Unary};
use super::graph::Model;
use super::loops::time_step;
use super::matrix::{Matrix, Real, narrow, sum, widen};
use super::node::{Id, Node, Op, Reduction};
use super::slide::Slide;
use super::windows::{Filters, Line, lines};
use crate::ir::index_map::FILL;
use crate::ir::tensor::{Runs, Tensor};
use itertools::{Itertools, izip};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

impl Model {
    /// For each node, the gradient of the sum of the outputs times `weights`. It is empty where there is none.
    ///
    /// `values` is a [trace](Self::trace).
    pub fn gradients(&self, values: &[Option<Tensor>], weights: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let mut pass = Backward { model: self, values, gradients: vec![Vec::new(); self.nodes.len()] };
        self.outputs.iter().zip(weights).for_each(|((_, id), weights)| pass.add(*id, 0, weights.clone()));
        let inside = self.inside_loops();
        let mut body = BTreeSet::new();
        let mut nodes = self.live().into_iter().rev().filter(|&id| !inside[id]).peekable();
        while let Some(id) = nodes.next() {
            pass.through(id);
            // The carries of a loop follow each other, and all of them bring gradients into it.
            if matches!(self.nodes[id].op, Op::Carry) {
                body.extend(self.body(id, &inside));
                if nodes.peek().is_none_or(|&next| self.nodes[next].carried().ne(self.nodes[id].carried())) {
                    pass.through_loop(id, &std::mem::take(&mut body));
                }
            }
        }
        pass.gradients
    }
}

struct Backward<'a> {
    model: &'a Model,
    values: &'a [Option<Tensor>],
    gradients: Vec<Vec<f64>>,
}

impl Backward<'_> {
    /// Adds to a node's gradient, or to that of one of its time steps.
    fn add(&mut self, id: Id, step: usize, mut part: Vec<f64>) {
        // A mask's infinity, or a root of zero, must not spoil all that comes before it.
        part.iter_mut().for_each(|own| *own = if own.is_finite() { *own } else { 0.0 });
        let (total, elements) = (&mut self.gradients[id], self.model.nodes[id].elements());
        if total.is_empty() && part.len() == elements {
            *total = part;
        } else if !part.is_empty() {
            total.resize(elements, 0.0);
            total[step * part.len() % elements..].iter_mut().zip(part).for_each(|(total, own)| *total += own);
        }
    }

    fn pass_on(&mut self, node: &Node, operands: &[&Tensor], result: &Tensor, gradient: &[f64], step: usize) {
        for (index, &input) in node.inputs.iter().enumerate() {
            if self.model.constant(input).is_none() {
                let part = match self.model.in_float32(node) {
                    Some((slides, filters)) => {
                        widen(&of_convolution(&operands[0].shape, filters, slides, &narrow(gradient)))
                    }
                    None => of_operand(node, operands, result, gradient, index),
                };
                self.add(input, step, part);
            }
        }
    }

    fn through(&mut self, id: Id) {
        let Self { model, values, .. } = *self;
        let node = &model.nodes[id];
        let Some(result) = values[id].as_ref().filter(|_| !self.gradients[id].is_empty()) else { return };
        let gradient = std::mem::take(&mut self.gradients[id]);
        let operands = node.inputs.iter().filter_map(|&id| values[id].as_ref().or(model.constant(id))).collect_vec();
        self.pass_on(node, &operands, result, &gradient, 0);
        self.gradients[id] = gradient;
    }

    fn through_loop(&mut self, carry: Id, body: &BTreeSet<Id>) {
        let Self { model, values, .. } = *self;
        let nexts: BTreeMap<Id, Id> = model.nodes[carry].carried().collect();
        let body = body.iter().rev().map(|&id| (id, model.for_one_step(id))).collect_vec();
        for (step, (id, node)) in itertools::iproduct!((0..model.nodes[carry].shape[0]).rev(), &body) {
            let Some(sequence) = values[*id].as_ref().filter(|_| !self.gradients[*id].is_empty()) else { continue };
            let gradient = self.gradients[*id][step * node.elements()..][..node.elements()].to_vec();
            match nexts.get(id) {
                Some(_) if step == 0 => {}
                Some(&next) => self.add(next, step - 1, gradient),
                None => {
                    let operands = model.operands_at(*id, step, values);
                    let operands = operands.iter().map(|own| &**own).collect_vec();
                    self.pass_on(node, &operands, &time_step(sequence, step), &gradient, step);
                }
            }
        }
    }
}

fn of_operand(node: &Node, operands: &[&Tensor], result: &Tensor, gradient: &[f64], index: usize) -> Vec<f64> {
    let x = operands[index];
    let spread = |values: &[f64]| Tensor::new(&node.shape, values.into()).broadcast(&x.shape);
    match &node.op {
        Op::Input | Op::Constant(_) | Op::Previous | Op::Lookup => Vec::new(),
        Op::Carry if index > 0 => Vec::new(),
        Op::Reshape | Op::Carry => gradient.into(),
        Op::Unary(function) => {
            izip!(gradient, &x.values, &result.values).map(|(own, &x, &y)| own * slope(*function, x, y)).collect()
        }
        Op::Binary(function) => {
            let each = of_binary(function, operands, &node.shape, gradient, index);
            if each.len() == x.values.len() { each } else { reduce(&each, &node.shape, &x.shape, Reduction::Sum) }
        }
        Op::Quantize(_) => {
            let [values, scales, zeros] = [0, 1, 2].map(|index| operands[index].broadcast(&node.shape));
            let is_clipped = |unrounded: f64, code: f64| (unrounded - code).abs() > 1.0;
            izip!(gradient, values, scales, zeros, &result.values)
                .map(
                    |(own, value, scale, zero, &code)| {
                        if is_clipped(value / scale + zero, code) { 0.0 } else { own / scale }
                    },
                )
                .collect()
        }
        Op::Conv { slides, groups } => of_convolution(&x.shape, &Filters::of(operands[1], *groups), *slides, gradient),
        Op::Dense => {
            let weights = operands[1];
            Matrix::new(gradient, weights.shape[0]).times(Matrix::new(&weights.values, weights.shape[1]))
        }
        Op::Pool { slides, reduction } => of_pool(x, *slides, *reduction, result, gradient),
        Op::Reduce(Reduction::Sum) => spread(gradient),
        Op::Reduce(Reduction::Max) => izip!(spread(gradient), spread(&result.values), &x.values)
            .map(|(own, largest, &x)| if x == largest { own } else { 0.0 })
            .collect(),
        Op::ArgMax { axis, .. } => of_ranking(x, *axis, 1, true, gradient),
        Op::TopK { axis, indices } => of_ranking(x, *axis, node.shape[*axis], *indices, gradient),
        Op::Gather { sources, .. } => {
            let mut sums = vec![0.0; x.values.len()];
            let picked = sources.iter().zip(gradient).filter(|(source, _)| **source != FILL);
            picked.for_each(|(&source, own)| sums[source as usize] += own);
            sums
        }
        Op::Concat { axis } => {
            let outer: usize = node.shape[..*axis].iter().product();
            let before: usize = operands[..index].iter().map(|operand| operand.values.len() / outer).sum();
            let parts = gradient.chunks(gradient.len() / outer);
            parts.flat_map(|part| &part[before..][..x.values.len() / outer]).copied().collect()
        }
    }
}

/// At `x`, where the function gives `y`.
fn slope(function: Unary, x: f64, y: f64) -> f64 {
    match function {
        Unary::Exp => y,
        Unary::Log => 1.0 / x,
        Unary::Sqrt => 0.5 / y,
        Unary::Tanh => 1.0 - y * y,
        Unary::Sigmoid => y * (1.0 - y),
        Unary::Erf => std::f64::consts::FRAC_2_SQRT_PI * libm::exp(-x * x),
        Unary::Atan => 1.0 / (1.0 + x * x),
        Unary::Sinh => (1.0 + y * y).sqrt(),
        Unary::Asinh => 1.0 / (1.0 + x * x).sqrt(),
        Unary::Softplus => Unary::Sigmoid.apply(x),
        Unary::Softsign => (1.0 + x.abs()).powi(-2),
        Unary::Round(_) => 1.0,
    }
}

fn of_both(operands: &[&Tensor], shape: &[usize], function: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let mut values = operands[0].broadcast(shape);
    Runs::new(&operands[1].shape, shape).update(&mut values, &operands[1].values, function);
    values
}

/// With the result's shape.
fn of_binary(function: &Binary, operands: &[&Tensor], shape: &[usize], gradient: &[f64], side: usize) -> Vec<f64> {
    let times = |slopes: Vec<f64>| izip!(slopes, gradient).map(|(slope, own)| slope * own).collect();
    let scaled = |by: f64| gradient.iter().map(|own| by * own).collect();
    match (function, side) {
        (Binary::Add, _) | (Binary::Sub, 0) => gradient.into(),
        (Binary::Sub, _) => scaled(-1.0),
        (Binary::Mul, _) => times(operands[1 - side].broadcast(shape)),
        (Binary::Div, 0) => times(of_both(operands, shape, |_, b| 1.0 / b)),
        (Binary::Div, _) => times(of_both(operands, shape, |a, b| -a / (b * b))),
        (Binary::Min, _) => times(of_both(operands, shape, |a, b| f64::from((a <= b) == (side == 0)))),
        (Binary::Max, _) => times(of_both(operands, shape, |a, b| f64::from((a >= b) == (side == 0)))),
        (Binary::Pow, 0) => {
            times(of_both(operands, shape, |a, b| if b == 2.0 { 2.0 * a } else { b * libm::pow(a, b - 1.0) }))
        }
        (Binary::Pow, _) => times(of_both(operands, shape, |a, b| libm::pow(a, b) * libm::log(a))),
        (Binary::AtLeast, _) => {
            let squares = of_both(operands, shape, |a, b| (a - b) * (a - b));
            scaled([1.0, -1.0][side] / (sum(&squares) / squares.len() as f64).sqrt())
        }
        (Binary::Reached(rows), _) => {
            let first = rows.first().map_or(&[][..], Vec::as_slice);
            let width = first.last().zip(first.first()).map_or(0.0, |(last, first)| last - first);
            scaled(if width > 0.0 { first.len() as f64 / width } else { 1.0 })
        }
    }
}

/// For an operand of this shape.
fn of_convolution<T: Real>(
    shape: &[usize],
    filters: &Filters<impl Deref<Target = [T]>>,
    slides @ [rows, columns]: [Slide; 2],
    gradient: &[T],
) -> Vec<T> {
    let (positions, taps) = (rows.outputs * columns.outputs, rows.kernel * columns.kernel);
    let lines = lines(slides, 0..rows.outputs);
    let mut sums = vec![T::default(); shape.iter().product()];
    let mut patches = vec![T::default(); filters.length * positions];
    let planes = sums.len() / shape[0] / filters.groups;
    let parts = izip!(sums.chunks_mut(planes), filters.matrices(), gradient.chunks(filters.count * positions));
    for (planes, weights, gradient) in parts {
        weights.transposed().write_product(Matrix::new(gradient, positions), &mut patches, positions);
        for (plane, patches) in planes.chunks_mut(rows.size * columns.size).zip(patches.chunks(taps * positions)) {
            for Line { tap, outputs, source } in &lines {
                let (totals, parts) = (&mut plane[*source..], &patches[tap * positions..][outputs.clone()]);
                let add = |(total, &part): (&mut T, &T)| *total = *total + part;
                match columns.stride {
                    1 => totals.iter_mut().zip(parts).for_each(add),
                    stride => totals.iter_mut().step_by(stride).zip(parts).for_each(add),
                }
            }
        }
    }
    sums
}

fn of_pool(x: &Tensor, slides: [Slide; 2], reduction: Reduction, result: &Tensor, gradient: &[f64]) -> Vec<f64> {
    let [rows, columns] = slides;
    let (plane, positions) = (rows.size * columns.size, rows.outputs * columns.outputs);
    let lines = lines(slides, 0..rows.outputs);
    let mut sums = vec![0.0; x.values.len()];
    let mut left = gradient.to_vec();
    for (index, Line { outputs, source, .. }) in itertools::iproduct!(0..x.values.len() / plane, &lines) {
        for (output, source) in outputs.clone().zip((index * plane + source..).step_by(columns.stride)) {
            let output = index * positions + output;
            match reduction {
                Reduction::Sum => sums[source] += left[output],
                // Of equal values, the first takes it all.
                _ if x.values[source] == result.values[output] => sums[source] += std::mem::take(&mut left[output]),
                _ => {}
            }
        }
    }
    sums
}

/// An index changes where a value meets the next in rank.
fn of_ranking(x: &Tensor, axis: usize, count: usize, indices: bool, gradient: &[f64]) -> Vec<f64> {
    let size = x.shape[axis];
    let inner = x.shape[axis + 1..].iter().product::<usize>();
    let ranked = top_k(x, axis, size, true);
    let mut sums = vec![0.0; x.values.len()];
    for (at, own) in gradient.iter().enumerate() {
        let (first, rank) = (at / (count * inner) * size * inner + at % inner, at / inner % count);
        let place = |rank: usize| first + ranked[first + rank.min(size - 1) * inner] as usize * inner;
        let slope = if indices { size as f64 / (x.values[place(0)] - x.values[place(size)]) } else { 1.0 };
        sums[place(rank)] += own * slope;
        sums[place(rank + 1)] -= if indices { own * slope } else { 0.0 };
    }
    sums
}
