//! A network's forward pass as operations.

use super::crop::needed_corners;
use super::network::{Network, Weights};
use super::tape::{FAR, Function, Scale, Tape};
use super::view::{View, packed_axes};
use super::{DRAWS_IN_A_ROW, EXTRA, Extra, Kernel, OUT, Operation, Source};
use crate::ir::model::{Binary, Id, Op, Reduction, Slide, Unary};
use crate::{Error, Result};
use itertools::Itertools;
use std::collections::HashMap;
use std::sync::Arc;

/// A dropout of so many elements of each sample is worth a draw in every column.
const WIDE_DROPOUT: usize = 32;

/// An element-wise function of one tensor. Functions compose until another kind of node needs their values.
#[derive(Clone)]
struct Pending {
    source: Id,
    function: Function,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Itself,
    Relu,
    Multiple,
    Other,
}

pub struct Pass<'a> {
    pub tape: &'a mut Tape,
    network: &'a Network,
    weights: &'a mut Weights,
    readers: Vec<Vec<Id>>,
    views: HashMap<Id, View>,
    pending: HashMap<Id, Pending>,
    /// For a node that is the whole result of one operation, which nothing else reads, that operation's word.
    open: HashMap<Id, usize>,
    batch: usize,
    learns: bool,
}

impl<'a> Pass<'a> {
    /// `inputs` are rows, one for each sample.
    pub fn new(
        tape: &'a mut Tape,
        network: &'a Network,
        weights: &'a mut Weights,
        inputs: &[View],
        learns: bool,
    ) -> Self {
        let model = &network.model;
        let views =
            model.inputs.iter().zip(inputs).map(|((_, id), row)| (*id, row.unflattened(&model.nodes[*id].shape)));
        let views = views.collect();
        let readers = model.readers();
        let batch = inputs[0].axes[0].0;
        Self { tape, network, weights, readers, views, pending: HashMap::new(), open: HashMap::new(), batch, learns }
    }

    /// Computes a node, and returns its values as one row for each sample.
    pub fn run(self, output: Id) -> Result<View> {
        Ok(self.run_all(&[output])?.remove(0))
    }

    pub fn run_all(mut self, outputs: &[Id]) -> Result<Vec<View>> {
        let corners = needed_corners(self.network, outputs);
        for id in self.network.model.live() {
            corners[id].iter().try_for_each(|&corner| self.node(id, corner))?;
        }
        let rows = outputs.iter().map(|&output| {
            let view = self.view(output);
            let count = self.network.model.nodes[output].elements();
            self.tape
                .gather(&view, &(0..count as u32).collect_vec(), &[count], 0.0)
                .ok_or_else(|| Error::internal("a tensor cannot be flattened"))
        });
        rows.collect()
    }

    fn enter(&mut self, id: Id) {
        self.tape.at_site(&format!("{}{}", self.network.prefix, self.network.model.nodes[id].name));
    }

    fn refusal(&self, id: Id, why: &str) -> Error {
        let cause = format!("node {:?} {why}", self.network.model.nodes[id].name);
        Error::unsupported(cause, "replace it, or cut the model before it with --until")
            .about(&self.network.model.nodes[id].name)
    }

    fn scalar(&self, id: Id) -> Option<f64> {
        let trained = self
            .weights
            .get(&id)
            .is_some_and(|view| matches!(self.tape.drafts[view.tensor].scale, Scale::Calibrated(_) | Scale::Like(_)));
        self.network
            .model
            .constant(id)
            .filter(|_| !trained && self.network.multiple_of_weights(id).is_none())?
            .uniform()
    }

    fn as_function(&self, id: Id) -> Pending {
        self.pending.get(&id).cloned().unwrap_or(Pending { source: id, function: Arc::new(|x| x), form: Form::Itself })
    }

    /// The node as a function of one tensor, if it is one.
    fn compose(&self, id: Id) -> Option<Pending> {
        let nodes = &self.network.model.nodes;
        if let (Op::Binary(Binary::Max), &[x, floor]) = (&nodes[id].op, &nodes[id].inputs[..])
            && self.scalar(floor) == Some(0.0)
            && self.as_function(x).form != Form::Other
            && nodes[x].shape == nodes[id].shape
        {
            return Some(Pending { source: x, function: Arc::new(|x| x.max(0.0)), form: Form::Relu });
        }
        let varying = nodes[id].inputs.iter().filter(|&&input| self.scalar(input).is_none());
        let source = varying.map(|&input| self.as_function(input).source).all_equal_value().ok()?;
        let operand = |index: usize| -> Function {
            let input = nodes[id].inputs[index];
            self.scalar(input).map_or_else(|| self.as_function(input).function, |value| Arc::new(move |_| value))
        };
        let (function, form): (Function, _) = match nodes[id].op.clone() {
            _ if nodes[source].shape != nodes[id].shape => return None,
            Op::Unary(unary) => {
                let inner = operand(0);
                (Arc::new(move |x| unary.apply(inner(x))), Form::Other)
            }
            Op::Binary(binary) => {
                let form = match (self.as_function(nodes[id].inputs[0]).form, &binary, self.scalar(nodes[id].inputs[1]))
                {
                    (Form::Itself | Form::Multiple, Binary::Mul | Binary::Div, Some(_)) => Form::Multiple,
                    _ => Form::Other,
                };
                let left = operand(0);
                let right = operand(1);
                (Arc::new(move |x| binary.apply(left(x), right(x))), form)
            }
            _ => return None,
        };
        Some(Pending { source, function, form })
    }

    fn operation(&mut self, word: usize) -> &mut Operation {
        self.tape.program.words[word].operation.as_mut().expect("only words with operations are open")
    }

    /// Notes the node's values, and that `word` can still take in what follows.
    fn settle(&mut self, id: Id, view: View, word: Option<usize>) {
        self.open.extend(
            word.filter(|_| self.readers[id].len() == 1 && !self.network.model.is_output(id)).map(|word| (id, word)),
        );
        self.views.insert(id, view);
    }

    fn view(&mut self, id: Id) -> View {
        if let Some((weights, factor)) = self.network.multiple_of_weights(id) {
            let weights = self.view(weights);
            return self.tape.times(factor, &weights);
        }
        if let Some(tensor) = self.network.model.constant(id) {
            return self.weights.entry(id).or_insert_with(|| self.tape.constant(&tensor.shape, &tensor.values)).clone();
        }
        if let Some(Pending { source, function, form }) =
            self.pending.get(&id).filter(|_| !self.views.contains_key(&id)).cloned()
        {
            let x = self.view(source);
            self.enter(id);
            let fusable = self
                .open
                .get(&source)
                .copied()
                .filter(|&word| form == Form::Relu && self.operation(word).limits == [None; 2]);
            let out = if fusable.is_some() { x.clone() } else { self.tape.tensor(&x.shape()) };
            match (form, fusable) {
                (Form::Relu, Some(word)) => self.operation(word).limits[0] = Some(0.0),
                (Form::Relu, None) => self.tape.copy(&out, &x).limits[0] = Some(0.0),
                (Form::Multiple, _) => _ = self.tape.product(&out, function(1.0), &x),
                _ => _ = self.tape.curve(&out, function, &x),
            }
            self.settle(id, out, fusable.or((form != Form::Other).then(|| self.tape.here() - 1)));
        }
        self.views[&id].clone()
    }

    /// Of a convolution or a pool, only so many first rows and columns are computed.
    fn node(&mut self, id: Id, corner: [usize; 2]) -> Result<()> {
        let node = &self.network.model.nodes[id];
        if matches!(
            node.op,
            Op::Unary(Unary::Round(_))
                | Op::ArgMax { .. }
                | Op::TopK { .. }
                | Op::Lookup
                | Op::Quantize(_)
                | Op::Binary(Binary::Reached(_))
        ) {
            return Err(self.refusal(id, "has no gradient"));
        }
        if self.network.dropouts.contains(&id) {
            return self.drop_out(id);
        }
        if self.network.norms.contains_key(&id) {
            self.normalize(id);
            return Ok(());
        }
        if self.network.is_half_a_norm(id) {
            return Ok(());
        }
        if let Some(pending) = self.compose(id) {
            self.pending.insert(id, pending);
            return Ok(());
        }
        let inputs = node.inputs.iter().map(|&input| self.view(input)).collect_vec();
        let shape = [&[self.batch], &node.shape[..]].concat();
        let before = self.tape.here();
        let mut word = node.inputs.first().and_then(|input| self.open.get(input)).copied();
        self.enter(id);
        let cropped = |slides: &[Slide; 2]| [0, 1].map(|at| Slide { outputs: corner[at], ..slides[at] });
        let view = match &node.op {
            Op::Dense => self.tape.dense(&inputs[0], &inputs[1]),
            Op::Conv { slides, groups } => {
                let [all, kept] =
                    [slides[0].outputs * slides[1].outputs, corner[0] * corner[1]].map(|count| count as u64);
                if !self.learns && self.network.prefix.is_empty() {
                    self.tape.program.spared_macs += self.network.model.macs_of(node) / all * (all - kept);
                }
                self.tape.convolve(&inputs[0], &inputs[1], cropped(slides), *groups, word)
            }
            Op::Pool { slides, reduction } => self.tape.pool(&inputs[0], cropped(slides), *reduction),
            Op::Reduce(reduction) => self.tape.reduce(&inputs[0], &shape, *reduction),
            Op::Concat { axis } => self.tape.concat(&inputs, axis + 1, &shape),
            Op::Reshape | Op::Gather { .. } => {
                let (sources, fill) = match &node.op {
                    Op::Gather { sources, fill } => (sources.to_vec(), *fill),
                    _ => ((0..node.elements() as u32).collect(), 0.0),
                };
                // A maximum can write its results without gaps at no cost, which saves a copy.
                let pooled = word
                    .filter(|&word| matches!(node.op, Op::Reshape) && self.operation(word).kernel != Kernel::Product);
                let packed = packed_axes(self.batch, &inputs[0].shape()[1..]);
                let packed = pooled.and_then(|word| self.tape.lay_anew(word, &inputs[0], packed, View::clone));
                let moved = self.tape.gather(packed.as_ref().unwrap_or(&inputs[0]), &sources, &node.shape, fill);
                moved.ok_or_else(|| self.refusal(id, "moves elements too irregularly to be trained through"))?
            }
            Op::Binary(Binary::Add) if word.is_some_and(|word| self.fuse_addend(word, &inputs[0], &inputs[1])) => {
                inputs[0].clone()
            }
            Op::Binary(Binary::Add) => self.tape.add(1.0, &inputs[0], &inputs[1]),
            Op::Binary(Binary::Sub) => self.tape.add(-1.0, &inputs[1], &inputs[0]),
            Op::Binary(Binary::Mul) => self.tape.times(&inputs[1], &inputs[0]),
            Op::Binary(Binary::Div) => {
                let inverse = self.inverse(node.inputs[1], &inputs[1]);
                self.tape.times(&inverse, &inputs[0])
            }
            Op::Binary(function @ (Binary::Max | Binary::Min)) => {
                let lead = self.tape.add(-1.0, &inputs[1], &inputs[0]);
                self.operation(before).limits[0] = Some(0.0);
                if *function == Binary::Max {
                    self.tape.add(1.0, &lead, &inputs[1])
                } else {
                    self.tape.add(-1.0, &lead, &inputs[0])
                }
            }
            Op::Input => return Ok(()),
            _ => return Err(self.refusal(id, "has no gradient that hwgen can build")),
        };
        let last = self.tape.here() - 1;
        if let (Op::Pool { reduction: Reduction::Max, .. }, Some(word)) = (&node.op, word.filter(|_| last == before)) {
            // ReLU commutes with the maximum, and is then cheaper to differentiate.
            self.operation(last).limits = std::mem::take(&mut self.operation(word).limits);
        }
        if last >= before {
            word = matches!(node.op, Op::Dense | Op::Conv { .. } | Op::Binary(_) | Op::Pool { .. }).then_some(last);
        }
        self.settle(id, view, word);
        Ok(())
    }

    fn inverse(&mut self, id: Id, divisor: &View) -> View {
        if let Some(tensor) = self.network.model.constant(id) {
            return self.tape.constant(&tensor.shape, &tensor.values.iter().map(|value| value.recip()).collect_vec());
        }
        let inverse = self.tape.tensor(&divisor.shape());
        self.tape.curve(&inverse, Arc::new(f64::recip), divisor);
        inverse
    }

    /// Makes the operation that gives `sum` add a tensor that exists before it, if it can.
    fn fuse_addend(&mut self, word: usize, sum: &View, addend: &View) -> bool {
        let addend = addend.ranked(sum.axes.len());
        let whole = sum.is_whole(self.tape.drafts[sum.tensor].elements);
        let fits =
            super::tape::broadcast(sum, &addend) == sum.shape() && self.tape.program.tensors[addend.tensor].lasting;
        let operation = self.operation(word);
        let plain = operation.kernel == Kernel::Product && operation.extra.is_none() && operation.limits == [None; 2];
        if !(whole && fits && plain) {
            return false;
        }
        let strides = operation.loops.iter().map(|each| sum.same_loop_in(&addend, (each.count, each.strides[OUT])));
        let Some(strides) = strides.collect::<Option<Vec<i64>>>() else { return false };
        operation.loops.iter_mut().zip(strides).for_each(|(each, stride)| each.strides[EXTRA] = stride);
        operation.extra = Some(Extra::Add(addend.place()));
        true
    }

    fn normalize(&mut self, id: Id) {
        let network = self.network;
        let nodes = &network.model.nodes;
        let half = nodes[id].inputs[0];
        let [x, gamma, beta] =
            [nodes[half].inputs[0], nodes[half].inputs[1], nodes[id].inputs[1]].map(|id| self.view(id));
        self.enter(id);
        let out = self.tape.normalize(&network.norms[&id], &x, [&gamma, &beta], self.learns);
        self.settle(id, out, Some(self.tape.here() - 1));
    }

    fn drop_out(&mut self, id: Id) -> Result<()> {
        let inputs = &self.network.model.nodes[id].inputs;
        let mut view = self.view(inputs[0]);
        let kept = self.scalar(inputs[1]).unwrap_or(1.0);
        if self.learns {
            self.enter(id);
            let mask = self.tape.scaled(&view.shape(), Scale::Bounded(1.0 / kept));
            let mut drawn = mask.clone();
            if self.network.model.nodes[id].elements() >= WIDE_DROPOUT {
                let extent = &mut self.tape.program.tensors[mask.tensor].extent;
                *extent = extent.next_multiple_of(DRAWS_IN_A_ROW);
                drawn = self.tape.whole(mask.tensor);
            }
            self.tape.product(&drawn, 1.0 / kept, Source::Random).test = Some([0.5 - kept, FAR]);
            view = self.tape.times(&mask, &view);
        }
        self.settle(id, view, None);
        Ok(())
    }
}
