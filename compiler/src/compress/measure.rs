//! Runs calibration frames through a network, in floats.

use super::activations::Grid;
use super::deviation::{Deviation, Frame};
use super::network::Network;
use super::render::{Purpose, Settings, render};
use crate::ir::model::matrix::transpose;
use crate::ir::model::windows::patches;
use crate::ir::model::{Id, Model, Node, Op};
use crate::ir::tensor::{Tensor, top_class, transposed_indices};
use crate::{Error, Result, onnx};
use itertools::{Itertools, izip};
use rayon::prelude::*;
use std::collections::HashMap;

/// A search runs the frames dozens of times, so they are thinned to about this many multiply-accumulates.
const WORK: u64 = 2_000_000_000;
/// Frames whose results are held at once: so many for each thread, or as many as have so many input values.
const BATCH: usize = 4;
const BATCH_VALUES: usize = 1 << 22;

/// Two thirds of the frames to fit ranges and weights on, and the others to measure error on.
pub fn split(frames: &[Frame], macs: u64) -> (Vec<&Frame>, Vec<&Frame>) {
    let count = frames.len().min((WORK / macs.max(1)).clamp(48, 3000) as usize);
    let (held_out, fitting): (Vec<usize>, Vec<usize>) = (0..count).partition(|index| index % 3 == 1);
    let pick = |indices: Vec<usize>| indices.into_iter().map(|index| &frames[index * frames.len() / count]).collect();
    (pick(fitting), pick(held_out))
}

/// The first frames, for a question that takes many runs and needs no exact answer.
pub fn few<'a>(frames: &'a [&'a Frame], macs: u64) -> &'a [&'a Frame] {
    &frames[..frames.len().min((WORK / macs.max(1)).max(2) as usize)]
}

/// A network as a model that can run.
pub struct Instance {
    pub model: Model,
    /// For each layer: the node that multiplies, and its result with the bias.
    pub layers: Vec<(Id, Id)>,
    /// Each point's tensor, before its quantizer.
    pub points: Vec<Id>,
}

/// Tensors of one frame.
pub struct Tensors(pub Vec<Option<Tensor>>);

impl Tensors {
    pub fn of(&self, id: Id) -> &[f64] {
        self.0[id].as_ref().map_or(&[], |tensor| &tensor.values)
    }
}

impl Instance {
    pub fn new(network: &Network, settings: &Settings) -> Result<Self> {
        let rendered = render(network, settings, Purpose::Trial);
        let (mut model, trace) = onnx::convert(&rendered.model, network.framing)?;
        let weighted =
            model.nodes.iter().enumerate().filter(|(_, node)| matches!(node.op, Op::Conv { .. } | Op::Dense));
        let products: HashMap<&String, Id> = weighted.rev().map(|(id, node)| (&node.name, id)).collect();
        let layers = network
            .layers
            .iter()
            .map(|layer| Some((*products.get(&layer.name)?, *trace.tensors.get(&layer.output)?)))
            .collect::<Option<_>>();
        let points = rendered.points.iter().map(|name| trace.tensors.get(name).copied()).collect::<Option<_>>();
        let (layers, points) = layers.zip(points).ok_or_else(|| Error::internal("a layer was lost in quantizing"))?;
        drop(rendered);
        model.convolve_in_float32();
        Ok(Self { model, layers, points })
    }

    pub fn float(network: &Network) -> Result<Self> {
        Self::new(
            network,
            &Settings { weights: vec![None; network.layers.len()], points: vec![None; network.points.len()] },
        )
    }

    /// Those of these nodes.
    pub fn tensors(&self, frame: &Frame, nodes: impl IntoIterator<Item = Id>) -> Tensors {
        Tensors(self.model.trace_only(&slices(frame), nodes))
    }

    pub fn outputs(&self, frames: &[&Frame]) -> Vec<Frame> {
        outputs(&self.model, frames)
    }

    /// A layer's operands in one frame: a row for each weight of a filter, group after group, and a column for each
    /// position. Returns the number of positions too.
    pub fn operands(&self, layer: usize, tensors: &Tensors) -> (Vec<f64>, usize) {
        let node = &self.model.nodes[self.layers[layer].0];
        let input = tensors.of(node.inputs[0]);
        let shape = &self.model.nodes[node.inputs[0]].shape;
        match node.op {
            Op::Conv { slides, .. } => {
                let positions = slides[0].outputs * slides[1].outputs;
                (images_side_by_side(patches(input, slides), shape[0], positions), shape[0] * positions)
            }
            _ => (transpose(input, shape[shape.len() - 1]), input.len() / shape[shape.len() - 1]),
        }
    }

    /// Values in the shape of a layer's products, as a row for each filter and a column for each position.
    pub fn by_filter(&self, layer: usize, values: &[f64]) -> Vec<f64> {
        let Node { op, shape, .. } = &self.model.nodes[self.layers[layer].0];
        match op {
            Op::Dense => transpose(values, shape[shape.len() - 1]),
            _ => images_side_by_side(values.into(), shape[0], shape[2] * shape[3]),
        }
    }
}

pub fn slices(frame: &Frame) -> Vec<&[f64]> {
    frame.iter().map(Vec::as_slice).collect()
}

/// From `[images, rows, positions]` to `[rows, images, positions]`.
fn images_side_by_side(values: Vec<f64>, images: usize, positions: usize) -> Vec<f64> {
    if images == 1 {
        return values;
    }
    let shape = [images, values.len() / images / positions, positions];
    transposed_indices(&shape, &[1, 0, 2]).into_iter().map(|index| values[index as usize]).collect()
}

pub fn outputs(model: &Model, frames: &[&Frame]) -> Vec<Frame> {
    frames.par_iter().map(|frame| model.run(&slices(frame))).collect()
}

pub fn accuracy(model: &Model, frames: &[Frame], labels: &[usize]) -> f64 {
    let outputs = outputs(model, &frames.iter().collect_vec());
    outputs.iter().zip(labels).filter(|(frame, label)| top_class(&frame[0]) == **label).count() as f64
        / frames.len() as f64
}

/// Maps frames in parallel, and folds the results in order, so that sums do not depend on the number of threads.
pub fn for_each<T: Send>(frames: &[&Frame], map: impl Fn(usize, &Frame) -> T + Sync, mut fold: impl FnMut(T)) {
    let values: usize = frames.first().map_or(0, |frame| frame.iter().map(Vec::len).sum());
    let batch = (BATCH_VALUES / values.max(1)).clamp(1, BATCH * rayon::current_num_threads());
    for (first, frames) in (0..).step_by(batch).zip(frames.chunks(batch)) {
        let results: Vec<T> = frames.par_iter().enumerate().map(|(index, frame)| map(first + index, frame)).collect();
        results.into_iter().for_each(&mut fold);
    }
}

pub struct LayerByLayer {
    pub errors: Vec<f64>,
    /// The share of each point's values that are clipped.
    pub saturations: Vec<f64>,
    /// Of the quantized network.
    pub outputs: Vec<Frame>,
}

pub fn layer_by_layer(float: &Instance, quantized: &Instance, settings: &Settings, frames: &[&Frame]) -> LayerByLayer {
    let layers_at = quantized.layers.iter().map(|&(_, id)| id).zip(0..).into_group_map();
    let points_at = quantized.points.iter().copied().zip(0..).into_group_map();
    let measure = |_, frame: &Frame| {
        let wanted = float.tensors(frame, float.layers.iter().map(|&(_, id)| id));
        let mut deviations = vec![Deviation::default(); float.layers.len()];
        let mut clipped = vec![0.0; float.points.len()];
        let outputs = quantized.model.watch(&slices(frame), &mut |id, own| {
            for &layer in layers_at.get(&id).into_iter().flatten() {
                deviations[layer] = Deviation::between(own, wanted.of(float.layers[layer].1));
            }
            for &point in points_at.get(&id).into_iter().flatten() {
                let grid: Option<Grid> = settings.points[point];
                let count = grid.map_or(0, |grid| own.iter().filter(|&&value| grid.clips(value)).count());
                clipped[point] = count as f64 / own.len() as f64;
            }
        });
        (deviations, clipped, outputs)
    };
    let mut deviations = vec![Deviation::default(); float.layers.len()];
    let mut saturations = vec![0.0; float.points.len()];
    let mut outputs = Vec::new();
    for_each(frames, measure, |(layers, points, own_outputs)| {
        izip!(&mut deviations, layers).for_each(|(total, own)| *total = total.plus(own));
        izip!(&mut saturations, points).for_each(|(total, share)| *total += share / frames.len() as f64);
        outputs.push(own_outputs);
    });
    LayerByLayer { errors: deviations.into_iter().map(Deviation::relative).collect(), saturations, outputs }
}
