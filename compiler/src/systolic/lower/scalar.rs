//! Layers for the scalar unit. Each gives one node and the maps after it, a few hundred elements at a time.

use super::scalar_code::{Code, Constants, Pick, Source};
use super::view::{bias_of, wide_bias_of};
use super::{Lowerer, View};
use crate::ir::index_map::FILL;
use crate::ir::integer::{Combine, Id, Join, Op, Reduce, Window};
use crate::systolic::engine::SCALAR_DEPTH;
use crate::systolic::isa::Operation;
use crate::systolic::network::{Input, Layer, Location, Rows, Work};
use crate::{Error, Result};
use itertools::Itertools;
use std::ops::Range;

/// A reduction with few results takes so many taps at a time, in layers that keep the unit's pipeline full.
const FAN_IN: usize = 4;
const MOST_FAN_IN: usize = 16;
const FEW_RESULTS: usize = 64;
/// A row reads at most this part of the scratchpad, if it can.
const ROW_SHARE: usize = 8;

impl Lowerer<'_> {
    /// A gather is read through.
    pub(super) fn source(&self, id: Id) -> Result<Source> {
        let node = &self.graph.nodes[id];
        match (self.views.get(&id), &node.op) {
            (Some(view), _) => Ok(view.clone().into()),
            (None, Op::Gather { sources, fill }) => {
                let inner = self.source(node.inputs[0])?;
                let pick = |from: u32| if from == FILL { Pick::Constant(*fill) } else { inner.pick(from as usize) };
                Ok(Source { picks: Some(sources.sources().into_iter().map(pick).collect()), view: inner.view })
            }
            _ => Err(Error::internal("a tensor is read before it is written")),
        }
    }

    /// Adds a layer that fills a view. `body` leaves a range of its elements in the accumulators.
    pub(super) fn scalar(
        &mut self,
        id: Id,
        view: &View,
        body: impl Fn(&mut Code, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let channels = view.places.len();
        let pixels = self.network.buffers[view.buffer].pixels;
        let written = |rows: usize, is_banded: bool| {
            let mut code = Code::new(&self.network, self.engine, is_banded);
            for pixel in (0..pixels).step_by(pixels.div_ceil(rows)) {
                let end = (pixel + pixels.div_ceil(rows)).min(pixels) * channels;
                for first in (pixel * channels..end).step_by(SCALAR_DEPTH) {
                    let elements = first..(first + SCALAR_DEPTH).min(end);
                    code.count = elements.len();
                    body(&mut code, elements)?;
                    code.store(view, first);
                }
                code.end_row();
            }
            Ok::<_, Error>(code)
        };
        // A row fills the accumulators, unless it then reads much of the scratchpad and a shorter one reads less.
        let mut height = (SCALAR_DEPTH / channels).max(1);
        let mut code = written(pixels.div_ceil(height), false)?;
        while height > 1 && code.most_read() > self.engine.scratchpad_bytes() / ROW_SHARE {
            let lower = height.div_ceil(2);
            let shorter = written(pixels.div_ceil(lower), false)?;
            if 4 * shorter.most_read() > 3 * code.most_read() && lower < pixels {
                break;
            }
            (height, code) = (lower, shorter);
        }
        // Many constants come band by band, as a tensor does, if a row reads few of them.
        let [all, _] = code.constant_bytes();
        let banded = (all > self.engine.scratchpad_bytes() / ROW_SHARE).then(|| written(pixels.div_ceil(height), true));
        let banded = banded.transpose()?.filter(|own| 4 * own.constant_bytes()[1] < all);
        let is_banded = banded.is_some();
        let code = banded.unwrap_or(code);
        let (instructions, mut inputs, Constants { mut bytes, rows: read }) = code.finish();
        let rows = instructions.len();
        if !bytes.is_empty() {
            let word = self.engine.word_bytes();
            let words = |own: Range<usize>| own.start / word..own.end.div_ceil(word);
            let (buffer, rows) = match is_banded {
                true => (
                    self.buffer(bytes.len().div_ceil(word), word, 1),
                    Rows::Listed(read.into_iter().map(words).collect()),
                ),
                false => (self.buffer(1, bytes.len(), 1), Rows::All),
            };
            bytes.resize(self.network.buffers[buffer].bytes(), 0);
            self.network.buffers[buffer].location = Location::Constant(bytes);
            inputs.push(Input { buffer, rows });
        }
        let name = self.graph.nodes[id].name.clone();
        let work = Work::Scalar(instructions);
        self.network.layers.push(Layer { name, inputs, output: view.buffer, rows, macs: 0, work });
        Ok(())
    }

    /// `body` gives the node's own elements, or its operands if it is a map.
    pub(super) fn scalar_chain(&mut self, id: Id, body: impl Fn(&mut Code, Range<usize>)) -> Result<()> {
        let chain = self.chain(id);
        let nodes = &self.graph.nodes;
        let last = chain[chain.len() - 1];
        let (elements, channels, bias) = (nodes[id].elements, self.wanted_channels(last), self.bias(last, false));
        let takes_two = self.engine.wide && bias.is_none() && !self.readers[last].contains(&None);
        let view = match self.bias(last, true).filter(|_| takes_two) {
            Some(bias) => self.digit_view(elements, channels, 2, bias),
            None => self.dense_view(elements, channels, bias),
        };
        self.scalar(id, &view, |code, elements| {
            body(code, elements.clone());
            chain.iter().try_for_each(|&id| match &nodes[id].op {
                Op::Map(map) => code.map(map, nodes[nodes[id].inputs[0]].range, elements.clone()),
                _ => Ok(()),
            })
        })?;
        self.finish(&chain, view);
        Ok(())
    }

    /// The tensor in a buffer of its own, with pixels of so many channels. If it is not for the array, it is for a port.
    pub(super) fn copy(&mut self, id: Id, channels: usize, is_for_the_array: bool) -> Result<View> {
        let node = &self.graph.nodes[id];
        let source = self.source(id)?;
        let may_move = is_for_the_array || source.view.apart().is_none();
        if let Some(view) = may_move.then(|| self.moved(id, &source, channels)).flatten() {
            self.views.entry(id).or_insert(view.clone());
            return Ok(view);
        }
        let view = match wide_bias_of(node.range).filter(|_| is_for_the_array && bias_of(node.range).is_none()) {
            Some(bias) => self.digit_view(node.elements, channels, 2, bias),
            None => self.dense_view(node.elements, channels, bias_of(node.range)),
        };
        self.scalar(id, &view, |code, elements| {
            code.load(&source, elements.map(Pick::Element));
            Ok(())
        })?;
        self.views.entry(id).or_insert(view.clone());
        Ok(view)
    }

    pub fn scalar_maps(&mut self, id: Id) -> Result<()> {
        let source = self.source(self.graph.nodes[id].inputs[0])?;
        self.scalar_chain(id, |code, elements| code.load(&source, elements.map(Pick::Element)))
    }

    pub fn scalar_join(&mut self, id: Id, join: &Join) -> Result<()> {
        let sources: Vec<Source> = self.graph.nodes[id].inputs.iter().map(|&input| self.source(input)).try_collect()?;
        let operation = match join.combine {
            Combine::Add => Operation::Add,
            Combine::Mul => Operation::Multiply,
            Combine::Max => Operation::Max,
        };
        // An operand that needs no gain can be combined as it is read.
        let first = usize::from(join.gains[0] == 1 && join.gains[1] != 1);
        self.scalar_chain(id, |code, elements| {
            code.combine(operation, 2, |code, turn| {
                let side = turn ^ first;
                code.load(&sources[side], elements.clone().map(Pick::Element));
                code.affine(join.gains[side], join.offsets[side]);
            });
        })
    }

    pub fn scalar_concat(&mut self, id: Id, chunks: &[usize]) -> Result<()> {
        let sources: Vec<Source> = self.graph.nodes[id].inputs.iter().map(|&input| self.source(input)).try_collect()?;
        let turn: usize = chunks.iter().sum();
        self.scalar_chain(id, |code, elements| {
            code.combine(Operation::Add, chunks.len(), |code, part| {
                let before: usize = chunks[..part].iter().sum();
                let pick = |element: usize| match (element % turn).checked_sub(before) {
                    Some(within) if within < chunks[part] => Pick::Element(element / turn * chunks[part] + within),
                    _ => Pick::Constant(0),
                };
                code.load(&sources[part], elements.clone().map(pick));
            });
        })
    }

    pub fn scalar_window(&mut self, id: Id, window: &Window) -> Result<()> {
        let mut source = self.source(self.graph.nodes[id].inputs[0])?;
        if window.bipolar {
            let signs = self.dense_view(
                window.input_pixels() * window.groups * window.depth,
                window.groups * window.depth,
                Some(0),
            );
            self.scalar(id, &signs, |code, elements| {
                code.load(&source, elements.map(Pick::Element));
                code.affine(2, -1);
                Ok(())
            })?;
            source = signs.into();
        }
        self.reduce(id, window, source)
    }

    pub(super) fn reduce(&mut self, id: Id, window: &Window, source: Source) -> Result<()> {
        let Window { slides: [down, across], groups, depth, fill, .. } = *window;
        let results = window.output_pixels() * groups;
        let taps = window.taps() * depth;
        let operation = if window.reduce == Reduce::Max { Operation::Max } else { Operation::Add };
        let pick = |result: usize, tap: usize| {
            let tap = if operation == Operation::Max { tap.min(taps - 1) } else { tap };
            let pixel = result / groups;
            let place = tap / depth;
            let y = down.source(pixel / across.outputs, place / across.kernel);
            match y.zip(across.source(pixel % across.outputs, place % across.kernel)) {
                _ if tap >= taps => Pick::Constant(0),
                Some((y, x)) => Pick::Element(((y * across.size + x) * groups + result % groups) * depth + tap % depth),
                None => Pick::Constant(fill),
            }
        };
        if taps <= 2 * FAN_IN || results >= FEW_RESULTS {
            return self.scalar_chain(id, |code, elements| {
                code.combine(operation, taps, |code, tap| {
                    code.load(&source, elements.clone().map(|result| pick(result, tap)))
                });
            });
        }
        let fan_in =
            (FAN_IN..=MOST_FAN_IN).rfind(|&count| taps.is_multiple_of(count) && results * taps / count >= FEW_RESULTS);
        let fan_in = fan_in.unwrap_or(FAN_IN);
        let parts = taps.div_ceil(fan_in);
        let partial = self.dense_view(results * parts, results * parts, None);
        self.scalar(id, &partial, |code, elements| {
            code.combine(operation, fan_in, |code, turn| {
                code.load(&source, elements.clone().map(|part| pick(part / parts, turn * parts + part % parts)));
            });
            Ok(())
        })?;
        let slides = [crate::ir::model::Slide::pointwise(1); 2];
        self.reduce(id, &Window { slides, groups: results, depth: parts, ..window.clone() }, partial.into())
    }
}
