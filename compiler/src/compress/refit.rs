//! Fits a pruned layer's remaining weights to the original layer's outputs.

use super::deviation::Frame;
use super::measure::{self, Instance};
use super::network::Layer;
use super::surgeon::{self, Blocks};
use crate::ir::model::matrix::{dot, multiply, transpose};
use itertools::{Itertools, izip};

const MOST_SAMPLES: usize = 8192;
const MOST_VALUES: usize = 1 << 24;
const ITERATIONS: usize = 40;
/// Plain least squares learns the calibration data by heart. The weights are pulled back towards their old values, by
/// at least this share of their operands' variance, and by more when there are few samples for each.
const LEAST_DAMPING: f64 = 0.01;

/// `current` is the network with the layers before this one pruned already. With a pattern's blocks, the samples
/// choose which of each are kept.
pub fn refit(
    layer: &mut Layer,
    index: usize,
    (kept, blocks): (&[bool], Option<&Blocks>),
    [original, current]: [&Instance; 2],
    frames: &[&Frame],
) {
    let length = layer.length();
    let filters = layer.bias.len();
    let wanted = MOST_SAMPLES.min(MOST_VALUES / (length * layer.groups + filters)).max(16);
    let frames = &frames[..frames.len().min(wanted)];
    let mut operands = vec![Vec::new(); length * layer.groups];
    let mut targets = vec![Vec::new(); filters];
    let mut random = fastrand::Rng::with_seed(index as u64);
    let sample = |_, frame: &Frame| {
        let input = current.model.nodes[current.layers[index].0].inputs[0];
        let (rows, positions) = current.operands(index, &current.tensors(frame, [input]));
        let product = original.layers[index].0;
        (rows, original.by_filter(index, original.tensors(frame, [product]).of(product)), positions)
    };
    measure::for_each(frames, sample, |(rows, sums, positions)| {
        let chosen = random.choose_multiple(0..positions, wanted.div_ceil(frames.len()).min(positions));
        let all = operands.iter_mut().zip(rows.chunks(positions)).chain(targets.iter_mut().zip(sums.chunks(positions)));
        all.for_each(|(samples, row)| samples.extend(chosen.iter().map(|&position| row[position])));
    });

    let per_group = filters / layer.groups;
    let groups = izip!(
        layer.weights.chunks_mut(per_group * length),
        layer.bias.chunks_mut(per_group),
        kept.chunks(per_group * length),
        operands.chunks_mut(length),
        targets.chunks_mut(per_group)
    );
    for (weights, bias, kept, operands, targets) in groups {
        let operand_means = centre(operands);
        let target_means = centre(targets);
        let chosen = blocks.and_then(|blocks| surgeon::choose(weights, operands, blocks));
        let kept = chosen.as_deref().unwrap_or(kept);
        let free = weights.iter().zip(kept).map(|(&weight, &kept)| kept && weight != 0.0).collect_vec();
        let dropped = weights
            .chunks(length)
            .zip(free.chunks(length))
            .map(|(old, free)| !free.contains(&true) && old.iter().any(|&weight| weight != 0.0))
            .collect_vec();
        solve(weights, &free, &operands.concat(), &targets.concat(), length);
        for (weights, bias, mean, dropped) in izip!(weights.chunks(length), bias, target_means, dropped) {
            // A dropped channel is zero, as padding is, so that the layers after it can do without it.
            *bias = if dropped && !layer.is_last { 0.0 } else { *bias + mean - dot(weights, &operand_means) };
        }
    }
}

/// Takes each row's mean off it, and returns the means.
fn centre(rows: &mut [Vec<f64>]) -> Vec<f64> {
    let centred = |row: &mut Vec<f64>| {
        let mean = row.iter().sum::<f64>() / row.len() as f64;
        row.iter_mut().for_each(|value| *value -= mean);
        mean
    };
    rows.iter_mut().map(centred).collect()
}

/// Damped least squares over the free weights, by conjugate gradients for all filters at once.
fn solve(weights: &mut [f64], free: &[bool], operands: &[f64], targets: &[f64], length: usize) {
    let samples = operands.len() / length;
    let by_sample = transpose(operands, samples);
    let masked =
        |values: Vec<f64>| izip!(values, free).map(|(value, &free)| if free { value } else { 0.0 }).collect_vec();
    let gram = (samples > length).then(|| multiply(operands, &by_sample, samples));
    let variances = operands.chunks(samples).map(|row| dot(row, row)).collect_vec();
    let typical = variances.iter().sum::<f64>() / length as f64 + 1e-30;
    let strength = LEAST_DAMPING.max(free.iter().filter(|&&free| free).count() as f64 / targets.len() as f64);
    let damping = variances.iter().map(|variance| strength * (variance + typical) / 2.0).collect_vec();
    let apply = |direction: &[f64]| {
        let product = gram.as_ref().map_or_else(
            || multiply(&multiply(direction, operands, length), &by_sample, samples),
            |gram| multiply(direction, gram, length),
        );
        masked(
            izip!(product, direction, damping.iter().cycle())
                .map(|(product, direction, damping)| product + damping * direction)
                .collect(),
        )
    };

    weights.copy_from_slice(&masked(weights.to_vec()));
    let missing = izip!(targets, multiply(weights, operands, length)).map(|(target, own)| target - own).collect_vec();
    let mut residual = masked(multiply(&missing, &by_sample, samples));
    let mut direction = residual.clone();
    for _ in 0..ITERATIONS {
        let applied = apply(&direction);
        for (weights, residual, direction, applied) in izip!(
            weights.chunks_mut(length),
            residual.chunks_mut(length),
            direction.chunks_mut(length),
            applied.chunks(length)
        ) {
            let before = dot(residual, residual);
            let curvature = dot(direction, applied);
            if curvature > 1e-200 && before > 1e-200 {
                izip!(weights, &*direction).for_each(|(weight, direction)| *weight += before / curvature * direction);
                izip!(&mut *residual, applied)
                    .for_each(|(residual, applied)| *residual -= before / curvature * applied);
                let turn = dot(residual, residual) / before;
                izip!(direction, &*residual)
                    .for_each(|(direction, residual)| *direction = residual + turn * *direction);
            }
        }
    }
}
