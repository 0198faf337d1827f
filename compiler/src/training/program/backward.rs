//! The gradients of operations, as more operations.

use super::tape::{Function, Normalized, POSITIVE, Scale, Tape};
use super::view::View;
use super::*;
use crate::{Error, Result};
use itertools::Itertools;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

struct Gradient {
    tensor: TensorId,
    /// The words that have added to it.
    writers: Vec<usize>,
    /// It holds a sum that the next term must be added to.
    started: bool,
    /// The maximum whose gradient it is, if it has no other term.
    only_from: Option<Operation>,
}

/// The tensors that depend on a parameter, each with its writer if only one makes it so.
type Wanted<'a> = HashMap<TensorId, Option<&'a Operation>>;

/// One update of some parameters: [`Descent::begin`], a forward pass, [`Descent::back`], and [`Descent::finish`].
pub struct Descent {
    parameters: Range<usize>,
    gradients: HashMap<TensorId, Gradient>,
    /// Parameters' gradients are scaled by two to this power.
    gain: i32,
}

/// Whether no two steps of the loops give the same place. If some may, two loops that meet.
fn overlapping(loops: &[Loop]) -> Option<Vec<usize>> {
    let order = (0..loops.len()).filter(|&at| loops[at].count > 1 && !loops[at].reduces());
    let order = order.sorted_by_key(|&at| loops[at].strides[OUT].abs()).collect_vec();
    let mut span = 0;
    let clash = order.iter().position(|&at| {
        let stride = loops[at].strides[OUT].abs();
        let inner = span;
        span += stride * (loops[at].count as i64 - 1);
        stride <= inner
    })?;
    Some(order[clash.saturating_sub(1)..=clash].to_vec())
}

/// One operation for each step of these loops.
fn peel(operation: &Operation, peeled: &[usize]) -> Vec<Operation> {
    let pieces =
        Loop::unroll(&peeled.iter().map(|&at| operation.loops[at]).collect_vec(), [0; 4]).into_iter().map(|offsets| {
            let mut piece = operation.moved(offsets);
            peeled.iter().for_each(|&at| piece.loops[at] = Loop::ONCE);
            piece
        });
    pieces.collect()
}

fn without_overlap(operation: Operation) -> Vec<Operation> {
    match overlapping(&operation.loops).and_then(|loops| loops.into_iter().min_by_key(|&at| operation.loops[at].count))
    {
        Some(shortest) => peel(&operation, &[shortest]).into_iter().flat_map(without_overlap).collect(),
        None => vec![operation],
    }
}

/// A product over another operation's loops. `ports` say whose strides `a`, `b` and the output take.
fn derived(loops: &[Loop], ports: [usize; 3], [a, b]: [Source; 2], out: Place) -> Operation {
    let stride =
        |each: &Loop, source: Source, port: usize| if source.place().is_some() { each.strides[port] } else { 0 };
    let loops = loops.iter().map(|each| Loop {
        strides: [stride(each, a, ports[0]), stride(each, b, ports[1]), 0, each.strides[ports[2]]],
        ..*each
    });
    Operation::product(loops.collect(), [a, b], out)
}

/// A term that covers a whole tensor, cut down to the slice that `writer` gives, if it gives one. Nothing reads the
/// gradient of the rest, such as that of a state beside an action, and no range was made for it.
fn within_slice(term: &Operation, writer: &Operation, elements: usize) -> Option<Operation> {
    let kept = |each: &&Loop| each.count > 1 && !each.reduces();
    let count = |own: &Loop| {
        writer.loops.iter().filter(kept).find(|each| each.strides[OUT] == own.strides[OUT]).map_or(1, |each| each.count)
    };
    let shorter = term.loops.iter().enumerate().filter(|(_, each)| kept(each) && count(each) != each.count);
    let (at, along) = shorter.exactly_one().ok()?;
    let first = writer.out.offset / along.strides[OUT];
    let mut part = term.moved(along.strides.map(|stride| stride * first));
    part.loops[at].count = count(along);
    let [whole, cut, written] = [term, &part, writer].map(|each| Loop::product(each.loops.iter().filter(kept)));
    let is_inside = first >= 0 && first as usize + count(along) <= along.count;
    (whole == elements && cut == written && part.out == writer.out && is_inside).then_some(part)
}

fn slope(function: Function) -> Function {
    Arc::new(move |x| {
        let step = 1e-7 * x.abs().max(1.0);
        (function(x + step) - function(x - step)) / (2.0 * step)
    })
}

/// The gradient of a bias before a maximum, from the maximum's own gradient, which has fewer elements.
fn pooled_bias(forward: &Operation, pool: &Operation, [own, winners]: [TensorId; 2], bias: Place) -> Option<Operation> {
    let channels = forward.loops.iter().filter(|each| each.strides[EXTRA] != 0).exactly_one().ok()?;
    let outermost = forward.loops.iter().all(|each| each.strides[OUT] <= channels.strides[OUT]);
    let is_channels = |each: &Loop| (each.count, each.strides[B]) == (channels.count, channels.strides[OUT]);
    let results = pool.loops.iter().filter(|each| !each.reduces());
    let plain = outermost && forward.limits == [None; 2] && pool.b == Source::Tensor(forward.out);
    (plain && results.clone().filter(|each| is_channels(each)).count() == 1).then(|| {
        let loops = results.map(|each| {
            let along = if is_channels(each) { channels.strides[EXTRA] } else { 0 };
            Loop { strides: [each.strides[OUT], each.strides[OUT], 0, along], ..*each }
        });
        let operands = [own, winners].map(|tensor| Source::Tensor(Place { tensor, ..pool.out }));
        Operation { test: Some(POSITIVE), ..Operation::product(loops.collect(), operands, bias) }
    })
}

/// The update runs over a parameter's gaps too, so those of its gradient must be zero.
fn clear_gaps(tape: &mut Tape, tensor: TensorId, gradient: TensorId) {
    let whole = tape.whole(gradient);
    let gaps = whole.axes[0].0 - tape.drafts[tensor].elements;
    if gaps > 0 {
        let pitch = (whole.axes[0].0 + 1) / (gaps + 1);
        tape.fill(&View { offset: pitch as i64 - 1, ..whole.with([(gaps, pitch as i64)]) }, 0.0);
    }
}

impl Gradient {
    fn new(tensor: TensorId) -> Self {
        Self { tensor, writers: Vec::new(), started: false, only_from: None }
    }
}

impl Descent {
    /// The parameters' gradients will be means over the batch, and can reach `least`. Returns the factor, between a
    /// half and 1, that the caller must give the loss's gradient to make that so.
    pub fn begin(tape: &mut Tape, parameters: Range<usize>, batch: usize, least: f64) -> (Self, f64) {
        let mut gradients = HashMap::new();
        for parameter in parameters.clone() {
            let tensor = tape.program.parameters[parameter].tensor;
            gradients.insert(tensor, Gradient::new(tape.twin(tensor, Scale::Calibrated(least), true)));
        }
        tape.for_each_part = true;
        let descent = Self { parameters, gradients, gain: -(batch.ilog2() as i32) };
        (descent, f64::from(1 << batch.ilog2()) / batch as f64)
    }

    /// Differentiates the words from `first` up to `end`. Each of `starts` gives the gradient of the tensor that it names
    /// as its output.
    pub fn back(&mut self, tape: &mut Tape, [first, end]: [usize; 2], starts: Vec<Operation>) -> Result<()> {
        let operations =
            (first..end).filter_map(|word| Some((word, tape.program.words[word].operation.clone()?))).collect_vec();
        let mut wanted: Wanted = self.gradients.keys().map(|&tensor| (tensor, None)).collect();
        for (_, operation) in &operations {
            if operation.reads().any(|tensor| wanted.contains_key(&tensor)) {
                wanted.entry(operation.out.tensor).and_modify(|only| *only = None).or_insert(Some(operation));
            }
        }
        starts.into_iter().for_each(|start| self.add(tape, start));
        for (word, operation) in operations.iter().rev().filter(|(_, each)| wanted.contains_key(&each.out.tensor)) {
            self.differentiate(tape, (*word, operation), &wanted)?;
        }
        Ok(())
    }

    fn differentiate(
        &mut self,
        tape: &mut Tape,
        (word, forward): (usize, &Operation),
        all_wanted: &Wanted,
    ) -> Result<()> {
        let Some(gradient) = self.gradients.get(&forward.out.tensor) else { return Ok(()) };
        let layer = tape.program.sites[forward.site].clone();
        let own = Place { tensor: gradient.tensor, ..forward.out };
        tape.at_site(&format!("the gradient of {layer}"));
        let results = forward.loops.iter().filter(|each| !each.reduces()).copied().collect_vec();
        if forward.limits[0] == Some(0.0) && forward.kernel == Kernel::Product {
            gate(tape, gradient, forward, &results);
        }
        let own = Source::Tensor(own);
        if let Some(normalized) = tape.normalized.get(&word).cloned() {
            self.through_norm(tape, forward, own, &normalized, all_wanted.contains_key(&normalized.x.tensor));
            return Ok(());
        }
        let wanted = |place: Option<Place>| place.filter(|place| all_wanted.contains_key(&place.tensor));
        let mut terms = Vec::new();
        terms.extend(wanted(forward.extra.map(Extra::place)).map(|added| {
            let pooled = gradient.only_from.as_ref().and_then(|pool| {
                let tensors = [self.gradients[&pool.out.tensor].tensor, pool.writes().last()?];
                pooled_bias(forward, pool, tensors, added)
            });
            pooled.unwrap_or_else(|| derived(&results, [A, OUT, EXTRA], [Source::ONE, own], added))
        }));
        match (forward.kernel, wanted(forward.b.place())) {
            (Kernel::Product, b) => {
                let of_a = wanted(forward.a.place()).map(|a| derived(&forward.loops, [OUT, B, A], [own, forward.b], a));
                let of_b = b.map(|b| derived(&forward.loops, [A, OUT, B], [forward.a, own], b));
                terms.extend(of_a.into_iter().chain(of_b).map(|term| Operation { gain: forward.gain, ..term }));
            }
            (Kernel::Curve(table), Some(x)) => {
                let function = slope(tape.functions[table].clone());
                if (-400..400).all(|at| function((f64::from(at) / 50.0 + 0.003).sinh()) == 0.0) {
                    return Err(Error::unsupported(
                        format!("node {layer:?} has no gradient"),
                        "replace it, or freeze the layers before it",
                    )
                    .about(layer));
                }
                let out = Place { tensor: tape.twin(forward.out.tensor, Scale::Calibrated(1.0), false), ..forward.out };
                tape.functions.push(function);
                tape.push(Operation { kernel: Kernel::Curve(tape.functions.len() - 1), out, ..forward.clone() });
                terms.push(derived(&forward.loops, [OUT, OUT, B], [Source::Tensor(out), own], x));
            }
            (Kernel::Max { winners }, Some(x)) => {
                let all = derived(
                    &forward.loops,
                    [OUT, OUT, B],
                    [own, Source::Tensor(Place { tensor: winners, ..forward.out })],
                    x,
                );
                let taps = peel(&all, &forward.loops.iter().positions(Loop::reduces).collect_vec());
                let picks = (1..).zip(taps).map(|(tap, pick)| Operation { test: Some([f64::from(tap); 2]), ..pick });
                let is_first = !self.gradients.contains_key(&x.tensor);
                self.contribute(tape, &all.loops, picks.collect());
                self.gradients.entry(x.tensor).and_modify(|own| own.only_from = is_first.then(|| forward.clone()));
            }
            _ => {}
        }
        // Once its gradient is whole, nothing reads a parameter any more, and its step can start.
        terms.sort_by_key(|term| tape.program.tensors[term.out.tensor].lasting);
        for term in terms {
            let elements = tape.drafts[term.out.tensor].elements;
            let part = all_wanted[&term.out.tensor].and_then(|writer| within_slice(&term, writer, elements));
            self.add(tape, part.unwrap_or(term));
        }
        Ok(())
    }

    /// `forward` is `scale * x + shift`, with the gradient `own`. Its factors come from the whole batch.
    fn through_norm(&mut self, tape: &mut Tape, forward: &Operation, own: Source, norm: &Normalized, reaches_x: bool) {
        let sums = [(); 2].map(|()| tape.wide(&norm.scale.shape(), Scale::Calibrated(tape.least)));
        for (sum, ports, a) in [(&sums[0], [A, OUT, A], Source::ONE), (&sums[1], [B, OUT, A], forward.b)] {
            let accumulates = tape.program.parts > 1;
            let term =
                tape.push(Operation { gain: self.gain, ..derived(&forward.loops, ports, [a, own], sum.place()) });
            if accumulates {
                term.accumulate();
            }
        }
        let [slope, offset] = tape.once(|tape| {
            let ([of_gamma, of_beta], line) = tape.norm_gradients(norm, &sums, self.gain);
            for (parameter, gradient) in [(&norm.gamma, of_gamma), (&norm.beta, of_beta)] {
                self.add(tape, Operation { gain: -self.gain, ..Operation::of_views(parameter, 1.0, &gradient) });
            }
            line
        });
        let Some(x) = forward.b.place().filter(|_| reaches_x) else { return };
        let [slope, offset] = [slope, offset].map(|view| view.place());
        let mut along = derived(&forward.loops, [A, B, B], [Source::Tensor(slope), forward.b], x);
        if self.gradients.contains_key(&x.tensor) || overlapping(&along.loops).is_some() {
            self.add(tape, derived(&forward.loops, [A, B, B], [Source::Tensor(offset), Source::ONE], x));
        } else {
            along.extra = Some(Extra::Add(offset));
            along.loops.iter_mut().for_each(|each| each.strides[EXTRA] = each.strides[A]);
        }
        self.add(tape, along);
        self.add(tape, derived(&forward.loops, [A, OUT, B], [forward.a, own], x));
    }

    fn add(&mut self, tape: &mut Tape, term: Operation) {
        self.contribute(tape, &term.loops.clone(), vec![term]);
    }

    /// Adds to the gradient of the tensor that `pieces` name as their output. Together they run over `loops`.
    fn contribute(&mut self, tape: &mut Tape, loops: &[Loop], pieces: Vec<Operation>) {
        let target = pieces[0].out.tensor;
        let new = || Gradient::new(tape.twin(target, Scale::Calibrated(tape.least), false));
        let gradient = self.gradients.entry(target).or_insert_with(new);
        let is_parameter = tape.program.tensors[gradient.tensor].wide;
        // Such a sum is cleared before the first part.
        gradient.started |= is_parameter && tape.for_each_part && tape.program.parts > 1;
        gradient.only_from = None;
        let apart = overlapping(loops).is_none();
        let gain = if is_parameter { self.gain } else { 0 };
        let covers = Loop::product(loops.iter().filter(|each| !each.reduces())) == tape.drafts[target].elements;
        if !(gradient.started || apart && covers) {
            tape.fill(&tape.whole(gradient.tensor), 0.0);
        } else if is_parameter && !gradient.started {
            clear_gaps(tape, target, gradient.tensor);
        }
        for mut piece in pieces.into_iter().flat_map(without_overlap) {
            piece.out.tensor = gradient.tensor;
            piece.gain += gain;
            if gradient.started || !apart {
                piece.accumulate();
            }
            gradient.writers.push(tape.here());
            tape.push(piece);
        }
        gradient.started = true;
    }

    /// Updates, once the passes have run for all parts of the batch.
    pub fn finish(self, tape: &mut Tape, rate: Register) {
        tape.for_each_part = false;
        for parameter in self.parameters {
            let Parameter { name, tensor, .. } = tape.program.parameters[parameter].clone();
            let gradient = tape.whole(self.gradients[&tensor].tensor);
            let started = self.gradients[&tensor].started;
            tape.at_site(&format!("the update of {name}"));
            if !started {
                tape.fill(&gradient, 0.0);
            }
            tape.copy(&tape.whole(tensor), 1.0).plus(&gradient).kernel = Kernel::Step { parameter, rate };
        }
    }
}

/// Zeroes a gradient where a ReLU gave zero: as it is written, unless it is a sum of several terms.
fn gate(tape: &mut Tape, gradient: &Gradient, forward: &Operation, results: &[Loop]) {
    let words = &mut tape.program.words;
    if gradient.writers.iter().any(|&word| words[word].operation.iter().any(|writer| writer.extra.is_some())) {
        let own = Place { tensor: gradient.tensor, ..forward.out };
        tape.push(derived(results, [OUT; 3], [Source::Tensor(own), Source::Tensor(forward.out)], own)).test =
            Some(POSITIVE);
        return;
    }
    for &word in &gradient.writers {
        if let Some(writer) = &mut words[word].operation {
            writer.extra = Some(Extra::Gate(Place { tensor: forward.out.tensor, ..writer.out }));
            writer.loops.iter_mut().for_each(|each| each.strides[EXTRA] = each.strides[OUT]);
        }
    }
}
