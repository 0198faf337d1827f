//! Writes a program on real numbers. Formats come afterwards.
//!
//! Which tensors are made never depends on the size of the batch, so that one calibration serves every size.

use super::view::{Axis, View, odd_axes};
use super::*;
use crate::fixed_point::nearest;
use crate::optimizer::seeded_state;
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub type Function = Arc<dyn Fn(f64) -> f64 + Send + Sync>;

/// Beyond any value that a tensor holds.
pub const FAR: f64 = 1e30;
pub const POSITIVE: [f64; 2] = [1.0 / FAR, FAR];

/// How a tensor gets its format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// With headroom over what calibration reaches, and up to this magnitude at least.
    Calibrated(f64),
    /// Values never pass this magnitude.
    Bounded(f64),
    Fraction(i32),
    /// The range of an earlier tensor.
    Like(TensorId),
    /// For what rounding to an earlier tensor leaves: its range over two to this power.
    Finer(TensorId, i32),
}

/// What only the writing of a program needs to know of a tensor.
pub struct Draft {
    pub scale: Scale,
    pub elements: usize,
    pub start: Vec<f64>,
}

/// What the gradient of a BatchNorm needs of its forward pass.
#[derive(Clone)]
pub struct Normalized {
    pub x: View,
    pub gamma: View,
    pub beta: View,
    /// `gamma` times the inverse of the deviation.
    pub scale: View,
    pub inverse: View,
    pub mean: View,
    /// Values of one channel in a batch.
    pub count: f64,
}

#[derive(Default)]
pub struct Tape {
    pub program: Program,
    pub drafts: Vec<Draft>,
    pub functions: Vec<Function>,
    /// The scale of the tensors that are made from here on, unless they have their own.
    pub least: f64,
    /// Whether the words from here on run for each part of the batch, and the words that do.
    pub for_each_part: bool,
    pub repeated: HashSet<usize>,
    /// By the word that gives its result.
    pub normalized: HashMap<usize, Normalized>,
    site: usize,
}

#[derive(Clone)]
pub enum Operand {
    View(View),
    Other(Source),
}

impl From<&View> for Operand {
    fn from(view: &View) -> Self {
        Self::View(view.clone())
    }
}

impl From<Source> for Operand {
    fn from(source: Source) -> Self {
        Self::Other(source)
    }
}

impl From<f64> for Operand {
    fn from(value: f64) -> Self {
        let (mantissa, exponent) = libm::frexp(value);
        let rounded = nearest::<Mantissa>(mantissa).map_or(mantissa, Mantissa::to_num);
        Self::Other(Source::Constant(libm::ldexp(rounded, exponent)))
    }
}

fn stride(axis: Axis) -> i64 {
    if axis.0 > 1 { axis.1 } else { 0 }
}

fn extent(axes: &[Axis]) -> usize {
    axes.iter().map(|&(count, stride)| (count - 1) * stride as usize).sum::<usize>() + 1
}

impl Operation {
    /// `out = a * b`, summed along the axes on which `out` has one element.
    pub fn of_views(out: &View, a: impl Into<Operand>, b: impl Into<Operand>) -> Self {
        let mut loops = vec![Loop::ONCE; out.axes.len()];
        let rank = out.axes.len();
        let [a, b, _] = [(A, a.into()), (B, b.into()), (OUT, out.into())].map(|(port, operand)| match operand {
            Operand::Other(source) => source,
            Operand::View(view) => {
                for (each, axis) in loops.iter_mut().zip(view.ranked(rank).axes) {
                    each.count = each.count.max(axis.0);
                    each.strides[port] = stride(axis);
                }
                Source::Tensor(view.place())
            }
        });
        Self::product(loops, [a, b], out.place())
    }

    /// Adds its results to what `out` holds.
    pub fn accumulate(&mut self) {
        self.extra = Some(Extra::Add(self.out));
        self.loops.iter_mut().for_each(|each| each.strides[EXTRA] = each.strides[OUT]);
    }

    pub fn plus(&mut self, view: &View) -> &mut Self {
        self.extra = Some(Extra::Add(view.place()));
        let view = view.ranked(self.loops.len());
        self.loops.iter_mut().zip(view.axes).for_each(|(each, axis)| each.strides[EXTRA] = stride(axis));
        self
    }
}

impl Tape {
    /// Starts with the word that waits, and the registers that every program has.
    pub fn new(parts: usize, rate: f64, seed: u64) -> Self {
        let settings = [
            (Register::Learning, 1),
            (Register::Rate, (rate as f32).to_bits()),
            (Register::Random, seeded_state(seed)),
            (Register::Updates, 0),
            (Register::Publish, 1),
        ];
        let settings = settings.map(|(register, reset)| Setting::whole(register, reset)).into();
        Self {
            program: Program { parts, words: vec![Word::default()], settings, ..Program::default() },
            ..Self::default()
        }
    }

    pub fn at_site(&mut self, name: &str) {
        let sites = &mut self.program.sites;
        self.site = sites.iter().position(|site| site == name).unwrap_or_else(|| {
            sites.push(name.into());
            sites.len() - 1
        });
    }

    pub fn laid_out(&mut self, axes: Vec<Axis>, scale: Scale) -> View {
        let extent = extent(&axes);
        let fraction = if let Scale::Fraction(fraction) = scale { fraction } else { 0 };
        self.program.tensors.push(Tensor { extent, wide: false, lasting: false, fraction, start: Vec::new() });
        self.drafts.push(Draft { scale, elements: axes.iter().map(|axis| axis.0).product(), start: Vec::new() });
        View { tensor: self.drafts.len() - 1, offset: 0, axes }
    }

    pub fn scaled(&mut self, shape: &[usize], scale: Scale) -> View {
        self.laid_out(odd_axes(shape), scale)
    }

    pub fn wide(&mut self, shape: &[usize], scale: Scale) -> View {
        let view = self.scaled(shape, scale);
        self.program.tensors[view.tensor].wide = true;
        view
    }

    /// Gives another layout to the tensor that `word` alone writes and nothing has read yet, which saves a copy.
    /// `within` finds `view`'s elements in the new one. Returns the whole new view.
    pub fn lay_anew(
        &mut self,
        word: usize,
        view: &View,
        axes: Vec<Axis>,
        within: impl Fn(&View) -> View,
    ) -> Option<View> {
        let operation = self.program.words[word].operation.as_mut()?;
        let whole = View { tensor: view.tensor, offset: 0, axes };
        let inner = within(&whole);
        let strides = operation.loops.iter().map(|each| view.same_loop_in(&inner, (each.count, each.strides[OUT])));
        if operation.out != view.place() || !view.is_whole(self.drafts[view.tensor].elements) {
            return None;
        }
        let strides: Vec<i64> = strides.collect::<Option<_>>()?;
        operation.loops.iter_mut().zip(strides).for_each(|(each, stride)| each.strides[OUT] = stride);
        operation.out = inner.place();
        for tensor in operation.writes() {
            self.program.tensors[tensor].extent = extent(&whole.axes);
            self.drafts[tensor].elements = whole.shape().iter().product();
        }
        Some(whole)
    }

    pub fn tensor(&mut self, shape: &[usize]) -> View {
        self.scaled(shape, Scale::Calibrated(self.least))
    }

    /// A tensor with the same layout as another.
    pub fn twin(&mut self, tensor: TensorId, scale: Scale, wide: bool) -> TensorId {
        let twin = self.laid_out(vec![(self.program.tensors[tensor].extent, 1)], scale).tensor;
        self.drafts[twin].elements = self.drafts[tensor].elements;
        self.program.tensors[twin].wide = wide;
        twin
    }

    /// All the words of a tensor, gaps included.
    pub fn whole(&self, tensor: TensorId) -> View {
        View { tensor, offset: 0, axes: vec![(self.program.tensors[tensor].extent, 1)] }
    }

    /// Makes a tensor last, with these values at these places.
    pub fn preset(&mut self, tensor: TensorId, places: &[u32], values: &[f64]) {
        let mut start = vec![0.0; self.program.tensors[tensor].extent];
        places.iter().zip(values).for_each(|(&place, &value)| start[place as usize] = value);
        self.drafts[tensor].start = start;
        self.program.tensors[tensor].lasting = true;
    }

    pub fn constant(&mut self, shape: &[usize], values: &[f64]) -> View {
        let peak = values.iter().fold(0.0, |peak, value| value.abs().max(peak));
        let view = self.scaled(&[&[1], shape].concat(), Scale::Bounded(peak));
        self.preset(view.tensor, &view.offsets(), values);
        view
    }

    /// The number of the next word.
    pub fn here(&self) -> usize {
        self.program.words.len()
    }

    pub fn push(&mut self, operation: Operation) -> &mut Operation {
        let index = self.here();
        self.repeated.extend(self.for_each_part.then_some(index));
        self.program.words.push(Word::default());
        self.program.words[index].operation.insert(Operation { site: self.site, ..operation })
    }

    pub fn product(&mut self, out: &View, a: impl Into<Operand>, b: impl Into<Operand>) -> &mut Operation {
        self.push(Operation::of_views(out, a, b))
    }

    pub fn copy(&mut self, out: &View, from: impl Into<Operand>) -> &mut Operation {
        self.product(out, 1.0, from)
    }

    /// Rounds a wide tensor to words.
    pub fn narrow(&mut self, out: &View, wide: &View) -> &mut Operation {
        self.product(out, 0.0, 1.0).plus(wide)
    }

    /// The words that `write` adds run once for a batch, when those before have run for all its parts.
    pub fn once<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.for_each_part, false);
        let result = write(self);
        self.for_each_part = before;
        result
    }

    pub fn fill(&mut self, out: &View, value: f64) {
        if value.abs() < FAR {
            self.product(out, value, 1.0);
        } else {
            self.product(out, 0.0, 1.0).limits = [Some(FAR.copysign(value)); 2];
        }
    }

    /// A new tensor of `a * b`.
    pub fn times(&mut self, a: impl Into<Operand>, b: &View) -> View {
        let a = a.into();
        let shape = if let Operand::View(a) = &a { broadcast(a, b) } else { b.shape() };
        let out = self.tensor(&shape);
        self.product(&out, a, b);
        out
    }

    pub fn curve(&mut self, out: &View, function: Function, x: &View) -> &mut Operation {
        self.functions.push(function);
        let kernel = Kernel::Curve(self.functions.len() - 1);
        let operation = self.copy(out, x);
        operation.kernel = kernel;
        operation
    }

    /// `out` is a whole tensor with `x`'s scale, seen with one element along the axes that are reduced.
    pub fn largest(&mut self, out: &View, x: &View) -> &mut Operation {
        let winners = self.twin(out.tensor, Scale::Fraction(0), false);
        let operation = self.copy(out, x);
        operation.kernel = Kernel::Max { winners };
        operation
    }

    /// So many words of each sample from the input port, with so many fraction bits.
    pub fn receive(&mut self, frame: &View) {
        self.copy(frame, Source::Stream).gain = -self.program.tensors[frame.tensor].fraction;
    }

    /// Sends the results of the last word, each as a frame or all as one.
    pub fn send_last(&mut self, each_ends: bool) {
        let last = self.program.words.last_mut().and_then(|word| word.operation.as_mut());
        last.into_iter().for_each(|operation| operation.side_effect = Some(SideEffect::Send { each_ends }));
    }

    pub fn event(&mut self, event: Event) {
        self.program.words.push(Word { event: Some(event), ..Word::default() });
    }

    pub fn jump(&mut self, flag: Flag, wanted: bool, to: usize) {
        self.program.words.push(Word { jump: Some(Jump { flag, wanted, to }), ..Word::default() });
    }

    /// Goes back to waiting.
    pub fn rest(&mut self) {
        self.jump(Flag::Always, true, 0);
    }

    /// The words that `write` adds run only if the flag is as wanted.
    pub fn only<T>(&mut self, flag: Flag, wanted: bool, write: impl FnOnce(&mut Self) -> T) -> T {
        let test = self.here();
        self.program.words.push(Word::default());
        let result = write(self);
        self.program.words[test].jump = Some(Jump { flag, wanted: !wanted, to: self.here() });
        result
    }

    /// The routine that the waiting word starts when the host asks.
    pub fn publishing(&mut self) {
        self.program.words[0].jump = Some(Jump { flag: Flag::Publishing, wanted: true, to: self.here() });
        self.event(Event::Published);
        for (parameter, tensor) in self.program.parameters.iter().map(|each| each.tensor).enumerate().collect_vec() {
            self.copy(&self.whole(tensor), 1.0).kernel = Kernel::Publish { parameter };
        }
        self.rest();
    }
}

pub fn broadcast(a: &View, b: &View) -> Vec<usize> {
    let rank = a.axes.len().max(b.axes.len());
    a.ranked(rank).shape().into_iter().zip(b.ranked(rank).shape()).map(|(a, b)| a.max(b)).collect()
}
