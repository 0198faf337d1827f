//! Gives the columns of a quantized tensor scales and offsets of their own, where one range would round some away.
//!
//! Before the quantizer, a column that lies far from zero loses its middle, and each is divided by a power of two, its
//! gain. Layers take both into their weights and biases, and any other reader undoes them.

use super::deviation::Frame;
use super::measure::{Instance, slices};
use super::moments::Moments;
use super::network::{Layer, Network, reaches_output};
use super::request::Request;
use super::statistics::{self, Axis, Spans, Statistics, widen};
use crate::ir::model::{Model, Op};
use crate::ir::tensor::{Tensor, strides};
use itertools::{Itertools, izip};
use rayon::prelude::*;

/// By what factor a tensor's rounding noise must fall. Where layers alone read it, their weights bear the cost.
const BENEFIT_FOR_LAYERS: f64 = 1.5;
/// Any other reader needs a multiplier for each column.
const BENEFIT_FOR_OTHERS: f64 = 2.5;
/// In an array, and in hardware that must suit other weights too.
const CLEAR_BENEFIT: f64 = 8.0;
/// A small column's extreme is less sure than the tensor's, so it stays this far below: further, the more the two halves
/// of the frames disagree.
const HEADROOM: [f64; 2] = [1.25, 4.0];
const LEAST_GAIN: f64 = 1.0 / (1 << 24) as f64;
/// A column gets an offset if its middle is so many times as far from zero as from its ends.
const FAR_FROM_ZERO: f64 = 4.0;

/// For each point, the layers that read its codes.
fn layers_of(network: &Network) -> Vec<Vec<usize>> {
    let mut layers = vec![Vec::new(); network.points.len()];
    for (index, layer) in network.layers.iter().enumerate() {
        layer.point.iter().for_each(|&point| layers[point].push(index));
    }
    layers
}

/// For each node, the size and the stride of the filters of the layer that it comes from, while they stay in place.
fn channels(model: &Model) -> Vec<Option<[usize; 2]>> {
    let mut channels: Vec<Option<[usize; 2]>> = Vec::new();
    for node in &model.nodes {
        let mut alike = node.inputs.iter().filter(|&&input| model.nodes[input].elements() == node.elements());
        channels.push(match node.op {
            Op::Conv { .. } | Op::Pool { .. } => Some([node.shape[1], node.shape[2] * node.shape[3]]),
            Op::Dense | Op::Lookup | Op::Input => node.shape.last().map(|&size| [size, 1]),
            Op::Unary(_) | Op::Binary(_) | Op::Quantize(_) | Op::Reshape => {
                let is_input = |&&input: &&usize| matches!(model.nodes[input].op, Op::Input);
                alike.clone().filter(|input| !is_input(input)).chain(&mut alike).find_map(|&input| channels[input])
            }
            _ => None,
        });
    }
    channels
}

/// Each axis along which a point's columns could be treated apart. Axis 0 may hold the batch.
pub fn candidates(network: &Network) -> Vec<Axis> {
    let layers = layers_of(network);
    let reaches_output = reaches_output(&network.model);
    let channels = channels(&network.model);
    let mut axes = Vec::new();
    for (index, point) in network.points.iter().enumerate() {
        let shape = network.point_shape(index);
        let suits = |&axis: &usize| {
            let mut direct = layers[index].iter().map(|&at| &network.layers[at]).filter(|own| own.input == point.name);
            let is_read_by_layers = direct.clone().next().is_some();
            let is_channel = channels[point.id] == Some([shape[axis], strides(shape)[axis]]);
            let is_input = matches!(network.model.nodes[point.id].op, Op::Input);
            (is_read_by_layers || is_channel || is_input || reaches_output[point.id])
                && direct.all(|layer| layer.channel_axis == Some(axis))
        };
        if point.allows_columns && !point.is_private && !network.mask_bounds.contains_key(&point.name) {
            axes.extend(
                (usize::from(shape.len() > 1)..shape.len()).filter(suits).map(|axis| Axis { point: index, axis }),
            );
        }
    }
    axes
}

/// What reads a point.
struct Readers<'a> {
    /// The layers that read it as it is, and can take its gains and offsets in.
    layers: Vec<(&'a Layer, &'a Moments)>,
    has_others: bool,
    allows_gains: bool,
    allows_offsets: bool,
}

/// For each column.
struct Scaling {
    offsets: Vec<f64>,
    gains: Vec<f64>,
}

/// Returns whether any point was changed. `outputs_differ` is whether some output has columns of different magnitudes.
pub fn assign(
    network: &mut Network,
    request: &Request,
    axes: &[Axis],
    statistics: &Statistics,
    after_reset: &[Spans],
    outputs_differ: bool,
) -> bool {
    let layers = layers_of(network);
    let reaches_output = reaches_output(&network.model);
    let channels = channels(&network.model);
    let reads = network.nodes.iter().filter(|node| node.op_type != "Shape").flat_map(|node| &node.input).counts();
    let divisors =
        network.nodes.iter().filter(|node| node.op_type == "Div").filter_map(|node| node.input.get(1)).counts();
    let scored =
        izip!(axes, &statistics.spans, after_reset).filter_map(|(&Axis { point, axis }, halves, after_reset)| {
            let (own, shape) = (&network.points[point], network.point_shape(point));
            let all = layers[point].iter().map(|&layer| (&network.layers[layer], &statistics.operands[layer]));
            let (direct, behind_moves): (Vec<_>, Vec<_>) = all.clone().partition(|(layer, _)| layer.input == own.name);
            let readers = Readers {
                has_others: reads.get(&own.name).is_some_and(|&count| count > direct.len()),
                layers: direct,
                allows_gains: behind_moves.is_empty(),
                // Padding is zero, which would be far out of range. A divisor's range must not come to straddle zero.
                allows_offsets: !divisors.contains_key(&own.name) && all.clone().all(|(layer, _)| !layer.pads),
            };
            let columns = Columns::of(halves, after_reset);
            let is_channel = channels[own.id] == Some([shape[axis], strides(shape)[axis]]);
            let is_input = matches!(network.model.nodes[own.id].op, Op::Input);
            let is_wanted = !readers.layers.is_empty() || is_input || is_channel && !request.is_writable;
            // A sum or a product of tensors on the vector unit has one gain for all its lanes.
            let is_wanted = is_wanted && !(request.is_systolic && readers.has_others && !is_input);
            let least = match readers.has_others {
                _ if request.is_writable || request.is_systolic || readers.layers.is_empty() && !is_channel => {
                    CLEAR_BENEFIT
                }
                true => BENEFIT_FOR_OTHERS,
                false => BENEFIT_FOR_LAYERS,
            };
            let mut best = is_wanted.then(|| columns.best(&readers)).flatten().filter(|(benefit, _)| *benefit >= least);
            // The error of an output's small columns is measured apart, so the smallest counts as much as the rest.
            if outputs_differ && reaches_output[own.id] && layers[point].is_empty() {
                let apart = columns.scaling(vec![0.0; shape[axis]], 1.0);
                let of_smallest = 1.0 / apart.gains.iter().copied().fold(1.0, f64::min);
                if of_smallest >= best.as_ref().map_or(0.0, |(benefit, _)| *benefit).max(CLEAR_BENEFIT) {
                    best = Some((of_smallest, apart));
                }
            }
            best.map(|(benefit, scaling)| (point, (benefit, axis, scaling)))
        });
    let best = scored.into_grouping_map().max_by(|_, a, b| a.0.total_cmp(&b.0));
    for (&index, (_, axis, scaling)) in &best {
        for &layer in &layers[index] {
            if network.layers[layer].input == network.points[index].name {
                scaling.fold_into(&mut network.layers[layer]);
            }
        }
        let mut shape = vec![1; network.point_shape(index).len() - axis];
        shape[0] = scaling.gains.len();
        let unless_all = |values: &Vec<f64>, neutral: f64| {
            values.iter().any(|&value| value != neutral).then(|| Tensor::new(&shape, values.clone()))
        };
        network.points[index].gains = unless_all(&scaling.gains, 1.0);
        network.points[index].offsets = unless_all(&scaling.offsets, 0.0);
    }
    !best.is_empty()
}

/// For each axis, its columns in a frame whose states are zero. They are empty if there are no states.
pub fn after_reset(float: &Instance, request: &Request, axes: &[Axis], frame: &Frame) -> Vec<Spans> {
    if request.states.is_empty() {
        return vec![Spans::new(); axes.len()];
    }
    let mut frame = frame.clone();
    for ((input, _), values) in float.model.inputs.iter().zip(&mut frame) {
        values.iter_mut().filter(|_| request.states.contains(&input.name)).for_each(|value| *value = 0.0);
    }
    let tensors = float.model.trace(&slices(&frame));
    let of_axis = |Axis { point, axis }: &Axis| {
        let tensor = tensors[float.points[*point]].as_ref();
        tensor.map_or_else(Spans::new, |tensor| statistics::spans(&tensor.values, &tensor.shape, *axis))
    };
    axes.iter().map(of_axis).collect()
}

struct Columns<'a> {
    spans: Spans,
    halves: &'a [Spans; 2],
}

fn reach([least, greatest]: [f64; 2], offset: f64) -> f64 {
    (greatest - offset).max(offset - least)
}

impl<'a> Columns<'a> {
    fn of(halves: &'a [Spans; 2], after_reset: &Spans) -> Self {
        let mut spans = Spans::new();
        halves.iter().chain([after_reset]).filter(|own| !own.is_empty()).for_each(|own| widen(&mut spans, own));
        Self { spans, halves }
    }

    /// The scaling with the least noise, and by what factor it lowers that.
    fn best(&self, readers: &Readers) -> Option<(f64, Scaling)> {
        let none = vec![0.0; self.spans.len()];
        let middle = |&[least, greatest]: &[f64; 2]| {
            let middle = f64::from(((least + greatest) / 2.0) as f32);
            if middle.abs() > FAR_FROM_ZERO * (greatest - middle) { middle } else { 0.0 }
        };
        // One frame tells nothing of how far a column varies.
        let is_known = readers.allows_offsets && self.halves.iter().all(|half| !half.is_empty());
        let middles = Some(self.spans.iter().map(middle).collect_vec()).filter(|middles| is_known && *middles != none);
        // At half strength, the weights that take the gains in keep more of their precision.
        let strengths: &[f64] = if readers.allows_gains { &[0.0, 0.5, 1.0] } else { &[0.0] };
        let offsets = [none].into_iter().chain(middles);
        let scalings = offsets.cartesian_product(strengths).map(|(offsets, &strength)| self.scaling(offsets, strength));
        let scored: Vec<_> =
            scalings.collect_vec().into_par_iter().map(|own| (self.noise(&own, readers), own)).collect();
        let mut scored = scored.into_iter();
        let plain = scored.next()?.0;
        let (noise, scaling) = scored.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((libm::exp2(plain - noise), scaling)).filter(|(benefit, _)| benefit.is_finite())
    }

    /// A column that never varied tells nothing of its range, and keeps the tensor's.
    fn scaling(&self, offsets: Vec<f64>, strength: f64) -> Scaling {
        let reaches = izip!(&self.spans, &offsets).map(|(&span, &offset)| reach(span, offset)).collect_vec();
        let largest = reaches.iter().copied().fold(0.0, f64::max);
        let gain = |(column, &own): (usize, &f64)| {
            let halves = self.halves.iter().filter_map(|half| Some(reach(*half.get(column)?, offsets[column])));
            let headroom = (own / halves.fold(own, f64::min)).clamp(HEADROOM[0], HEADROOM[1]);
            let octaves = (strength * libm::log2(headroom * own / largest)).ceil();
            if own > 0.0 { libm::exp2(octaves).clamp(LEAST_GAIN, 1.0) } else { 1.0 }
        };
        Scaling { gains: reaches.iter().enumerate().map(gain).collect(), offsets }
    }

    /// The logarithm of the readers' RMS noise, as its mean over them, with weights and activations equally wide.
    fn noise(&self, scaling: &Scaling, readers: &Readers) -> f64 {
        let scaled = izip!(&self.spans, &scaling.offsets, &scaling.gains)
            .map(|(span, offset, gain)| span.map(|end| (end - offset) / gain));
        let [low, high] =
            scaled.fold([0.0f64; 2], |[low, high], [least, greatest]| [low.min(least), high.max(greatest)]);
        // Zeros are exact.
        let step = |(span, gain): (&[f64; 2], &f64)| if *span == [0.0; 2] { 0.0 } else { (high - low) * gain };
        let noises = izip!(&self.spans, &scaling.gains).map(|column| step(column).powi(2)).collect_vec();
        let of_layers = readers.layers.iter().map(|(layer, operands)| scaling.noise_in(layer, operands, &noises));
        let all = of_layers.chain(readers.has_others.then(|| noises.iter().sum())).collect_vec();
        all.iter().map(|&noise| libm::log2(noise) / 2.0).sum::<f64>() / all.len() as f64
    }
}

/// Each filter's channels, with the weights of each.
fn by_channel(layer: &Layer, filter: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> + use<> {
    let (length, depth) = (layer.length(), layer.shape[1]);
    let first = filter / (layer.bias.len() / layer.groups) * depth;
    let taps = length / depth;
    (0..depth).map(move |own| (first + own, filter * length + own * taps..filter * length + (own + 1) * taps))
}

impl Scaling {
    fn fold_into(&self, layer: &mut Layer) {
        for filter in 0..layer.bias.len() {
            for (channel, places) in by_channel(layer, filter) {
                for weight in &mut layer.weights[places] {
                    layer.bias[filter] += *weight * self.offsets[channel];
                    *weight *= self.gains[channel];
                }
            }
        }
    }

    /// The variance of a layer's outputs, from rounding its input, which has `noises` in its columns, and its weights.
    fn noise_in(&self, layer: &Layer, operands: &Moments, noises: &[f64]) -> f64 {
        let taps = layer.length() / layer.shape[1];
        let variances = operands.variances().chunks(taps).map(|own| own.iter().sum::<f64>()).collect_vec();
        let of_filter = |filter: usize| {
            let (mut of_input, mut largest, mut variance) = (0.0, 0.0f64, 0.0);
            for (channel, places) in by_channel(layer, filter) {
                let gain = self.gains[channel];
                let squares = layer.weights[places].iter().map(|weight| weight * weight);
                let (sum, most) =
                    squares.fold((0.0, 0.0f64), |(sum, most), own| (sum + own, if own > most { own } else { most }));
                of_input += sum * noises[channel];
                largest = largest.max(most * gain * gain);
                variance += if most > 0.0 { variances[channel] / (gain * gain) } else { 0.0 };
            }
            of_input + 4.0 * largest * variance
        };
        (0..layer.bias.len()).map(of_filter).sum()
    }
}
