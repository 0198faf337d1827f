//! Predicts what each site alone adds to the outputs' squared error, at each width.
//!
//! Each frame runs forwards once, and backwards once from outputs with random signs. In the mean, the square of that
//! gradient times a change is the squared error which the change causes. So all sites together cost about four runs.

use super::activations::Grid;
use super::choices::{ByWidth, Choices};
use super::deviation::Frame;
use super::measure::{self, Instance, Tensors, slices};
use super::request::BITS;
use crate::ir::model::matrix::{Matrix, dot};
use itertools::{Itertools, izip};
use multiversion::multiversion;
use rayon::prelude::*;

/// A gradient misses what only large errors do, such as waking a Relu. A site is taken to add this much, times the square
/// of its noise's share of its power.
const UNFORESEEN: f64 = 0.1;

/// What one frame shows.
struct Sums {
    /// For each layer and filter: the squared error for each unit of variance in its weights.
    filters: Vec<Vec<f64>>,
    /// For each point and width: the squared error of the outputs, and the noise's share of the point's power.
    points: Vec<ByWidth<[f64; 2]>>,
}

/// For each of the `sites`. `weights` are what each output value's squared error counts for.
pub fn predict(
    choices: &Choices,
    float: &Instance,
    sites: &[usize],
    frames: &[&Frame],
    weights: &Frame,
) -> Vec<ByWidth<f64>> {
    let first_point = choices.network.layers.len();
    let (layers, points) = sites.split_at(sites.partition_point(|&site| site < first_point));
    let widths = |slot: usize| BITS.start() + slot as u32;
    let grids: Vec<ByWidth<Grid>> = points
        .par_iter()
        .map(|site| std::array::from_fn(|slot| choices.grid(site - first_point, widths(slot))))
        .collect();
    let of_frame = |index: usize, frame: &Frame| {
        let mut random = fastrand::Rng::with_seed(index as u64);
        let mut signed = |weight: &f64| if random.bool() { weight.sqrt() } else { -weight.sqrt() };
        let seeds: Frame = weights.iter().map(|own| own.iter().map(&mut signed).collect()).collect();
        let tensors = Tensors(float.model.trace(&slices(frame)));
        let gradients = float.model.gradients(&tensors.0, &seeds);
        let of_point = |(site, grids): (&usize, &ByWidth<Grid>)| {
            let id = float.points[site - first_point];
            let values = tensors.of(id);
            let power = dot(values, values).max(f64::MIN_POSITIVE) * frames.len() as f64;
            let errors = grids.map(|grid| rounding_errors(values, &gradients[id], grid));
            errors.map(|[of_outputs, own]| [of_outputs, (own / power).min(1.0 / frames.len() as f64)])
        };
        let of_layer = |&layer: &usize| filters(choices, float, layer, &tensors, &gradients[float.layers[layer].0]);
        Sums { filters: layers.iter().map(of_layer).collect(), points: izip!(points, &grids).map(of_point).collect() }
    };
    let mut total = Sums {
        filters: layers.iter().map(|&layer| vec![0.0; choices.network.layers[layer].bias.len()]).collect(),
        points: vec![Default::default(); points.len()],
    };
    measure::for_each(frames, of_frame, |own| {
        for (totals, own) in izip!(&mut total.filters, own.filters) {
            izip!(totals, own).for_each(|(total, own)| *total += own);
        }
        let points =
            izip!(total.points.as_flattened_mut().as_flattened_mut(), own.points.as_flattened().as_flattened());
        points.for_each(|(total, own)| *total += own);
    });
    let of_layer = |(&layer, filters): (&usize, &Vec<f64>)| -> ByWidth<[f64; 2]> {
        let own = &choices.network.layers[layer];
        let power = (dot(&own.weights, &own.weights) / own.length() as f64).max(f64::MIN_POSITIVE);
        std::array::from_fn(|slot| {
            let noise = &choices.steps(layer, widths(slot)).noise;
            [dot(noise, filters), noise.iter().sum::<f64>() / power]
        })
    };
    izip!(layers, &total.filters).map(of_layer).chain(total.points.iter().copied()).map(curve).collect()
}

/// No width is expected to do better than a wider one.
fn curve(errors: ByWidth<[f64; 2]>) -> ByWidth<f64> {
    let mut curve = errors.map(|[error, share]| (error + UNFORESEEN * share * share).min(1e12));
    (1..curve.len()).rev().for_each(|wider| curve[wider - 1] = curve[wider - 1].max(curve[wider]));
    curve
}

/// Rounding errors can pull together, as over an even background. Their true sum shows that, but is one draw for the
/// whole frame, so it is averaged with the steadier sum of their squares.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn rounding_errors(values: &[f64], gradient: &[f64], grid: Grid) -> [f64; 2] {
    const LANES: usize = 8;
    let mut sums = [[0.0; LANES]; 3];
    let mut add = |values: &[f64], gradient: &[f64]| {
        for (lane, (&value, slope)) in values.iter().zip(gradient).enumerate() {
            let error = grid.round(value) - value;
            sums[0][lane] += slope * error;
            sums[1][lane] += (slope * error).powi(2);
            sums[2][lane] += error * error;
        }
    };
    let (blocks, slopes) = (values.as_chunks::<LANES>(), gradient.as_chunks::<LANES>());
    for (values, gradient) in blocks.0.iter().zip(slopes.0) {
        add(values, gradient);
    }
    add(blocks.1, slopes.1);
    let [together, apart, own] = sums.map(|lanes| lanes.iter().sum::<f64>());
    [(together * together + apart) / 2.0, own]
}

/// Each filter's sum of the squares of its weights' gradients. The corrected bias takes out the operands' means.
fn filters(choices: &Choices, float: &Instance, layer: usize, tensors: &Tensors, gradient: &[f64]) -> Vec<f64> {
    if gradient.is_empty() {
        return Vec::new();
    }
    let own = &choices.network.layers[layer];
    let (mut operands, positions) = float.operands(layer, tensors);
    for (row, mean) in operands.chunks_mut(positions).zip(&choices.statistics.operands[layer].means) {
        row.iter_mut().for_each(|operand| *operand -= mean);
    }
    let gradient = float.by_filter(layer, gradient);
    let of_group = |(gradient, operands): (&[f64], &[f64])| {
        if positions == 1 {
            let squares = dot(operands, operands);
            return gradient.iter().map(|slope| slope * slope * squares).collect_vec();
        }
        let of_weights = Matrix::new(gradient, positions).times(Matrix::new(operands, positions).transposed());
        of_weights.chunks(own.length()).map(|filter| dot(filter, filter)).collect()
    };
    izip!(gradient.chunks(gradient.len() / own.groups), operands.chunks(operands.len() / own.groups))
        .flat_map(of_group)
        .collect()
}
