//! What a bit of each site's width costs in hardware, in bits of memory.

use super::choices::Widths;
use super::measure::Instance;
use super::network::Network;
use crate::ir::model::Op;
use itertools::Itertools;

/// Each bit of a product costs about a LUT, which holds so many.
const LUT_BITS: f64 = 64.0;
/// The multipliers that costs are reckoned for. They are fixed, so that the widths do not depend on the goal.
const MULTIPLIERS: f64 = 64.0;
/// The requantizer and pipeline registers behind each bit of an activation.
const ACTIVATION_LUTS: f64 = 12.0;

pub struct Costs {
    /// For each site, what one bit costs whatever the other widths.
    fixed: Vec<f64>,
    /// For each site, the layers that multiply it: the site of the other factor, and what one bit of each product costs.
    products: Vec<Vec<(Option<usize>, f64)>>,
}

/// On a systolic engine the unit is a cycle, of the usual array. A further byte of a tensor takes about so many for each
/// element on the vector unit, and so many where it sends a curve to the scalar unit.
const ARRAY_SIDE: f64 = 16.0;
const VECTOR_CYCLES: f64 = 0.5;
const SCALAR_CYCLES: f64 = 12.0;
/// A product of two activations takes more steps for their zero points.
const ZERO_POINT_STEPS: f64 = 3.0;

impl Costs {
    /// What a second byte costs each site. Zeros take their cycles like any other weight.
    pub fn in_cycles(network: &Network, float: &Instance) -> Self {
        let layers = network.layers.len();
        let weights = network.layers.iter().map(|layer| layer.weights.len() as f64 / ARRAY_SIDE);
        let tensors = network.points.iter().zip(&float.points).map(|(point, &id)| {
            float.model.nodes[id].elements() as f64 * if point.curve.is_some() { SCALAR_CYCLES } else { VECTOR_CYCLES }
        });
        let mut products = vec![Vec::new(); layers + network.points.len()];
        let mut multiply = |sites: [Option<usize>; 2], macs: f64| {
            for (site, other) in [(sites[0], sites[1]), (sites[1], sites[0])] {
                site.into_iter().for_each(|site| products[site].push((other, macs / ARRAY_SIDE.powi(2) / 8.0)));
            }
        };
        for (index, (layer, &(id, _))) in network.layers.iter().zip(&float.layers).enumerate() {
            // A filter with few channels, as in a depthwise layer, leaves rows of the array idle.
            let rows_used = (layer.shape[1] as f64 / ARRAY_SIDE).clamp(0.25, 1.0);
            let macs = float.model.macs_of(&float.model.nodes[id]) as f64;
            multiply([Some(index), layer.point.map(|point| layers + point)], macs / rows_used);
        }
        let nodes = &network.model.nodes;
        let site = |id: usize| {
            let mut before = std::iter::successors(Some(id), |&id| nodes[id].inputs.first().copied());
            before.find_map(|id| Some(layers + network.points.iter().position(|point| point.id == id)?))
        };
        for sum in nodes.iter().filter(|node| matches!(node.op, Op::Reduce(_)) && network.model.macs_of(node) > 0) {
            let factors = &nodes[sum.inputs[0]];
            multiply([0, 1].map(|side| site(factors.inputs[side])), ZERO_POINT_STEPS * factors.elements() as f64);
        }
        Self { fixed: weights.chain(tensors).collect(), products }
    }

    pub fn new(network: &Network, float: &Instance) -> Self {
        let stored = network
            .layers
            .iter()
            .map(|layer| layer.weights.iter().filter(|&&weight| weight != 0.0).count().max(1) as f64)
            .collect_vec();
        // About three lines of an image, or two copies of a vector.
        let buffered = float.points.iter().map(|&id| match float.model.nodes[id].shape[..] {
            [_, channels, rows, columns] => rows.min(3) * columns * channels,
            _ => 2 * float.model.nodes[id].elements(),
        });
        let macs =
            network.layers.iter().zip(&float.layers).zip(&stored).map(|((layer, &(id, _)), stored)| {
                stored * (float.model.nodes[id].elements() / layer.bias.len()) as f64
            });
        let macs = macs.collect_vec();
        let layers = network.layers.len();
        let total: f64 = macs.iter().sum();
        let share = |index: usize| (MULTIPLIERS * macs[index] / total).max(1.0) * LUT_BITS;
        let mut products = vec![Vec::new(); layers + network.points.len()];
        for (index, layer) in network.layers.iter().enumerate() {
            let input = layer.point.map(|point| layers + point);
            products[index].push((input, share(index)));
            input.into_iter().for_each(|input| products[input].push((Some(index), share(index))));
        }
        let buffered = buffered.map(|count| count as f64 + ACTIVATION_LUTS * LUT_BITS);
        Self { products, fixed: stored.into_iter().chain(buffered).collect() }
    }

    /// It never rises as other sites narrow.
    pub fn of_a_bit(&self, site: usize, widths: &Widths) -> f64 {
        let of_product = |&(other, cost): &(Option<usize>, f64)| {
            cost * f64::from(other.and_then(|other| widths[other]).unwrap_or(8))
        };
        self.fixed[site] + self.products[site].iter().map(of_product).sum::<f64>()
    }
}
