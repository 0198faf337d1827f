//! Chooses the weights to drop.

use super::deviation::Frame;
use super::measure::Instance;
use super::network::{Layer, Network};
use super::refit::refit;
use super::request::{Pruning, Request};
use super::surgeon::Blocks;
use crate::ir::model::matrix::dot;
use crate::{Error, Result, limits};
use itertools::Itertools;

/// Prunes layer by layer, and refits each to make up for itself and those before it. Returns whether any was pruned.
///
/// A systolic engine skips zeros only among the channels of one tap, and for two pixels at once. A pattern there leaves
/// out what would lose much and save no step: layers with fewer channels than a block, such as depthwise ones and an
/// image's first, and a last layer with one pixel.
pub fn prune(network: &mut Network, request: &Request, original: &Instance, frames: &[&Frame]) -> Result<bool> {
    let mut pruned = false;
    for index in 0..network.layers.len() {
        let layer = &network.layers[index];
        let all = || vec![true; layer.weights.len()];
        let is_named = request.layers.get(&layer.name).is_some_and(|own| own.prune.is_some());
        let is_classifier =
            index > 0 && layer.is_last && original.model.nodes[original.layers[index].0].elements() == layer.bias.len();
        let (kept, blocks) = match request.for_layer(&layer.name).prune {
            Some(Pruning::Pattern { keep, of, flat: false })
                if request.is_systolic && layer.shape[1] >= of && !is_classifier =>
            {
                let blocks = blocks_of_channels(layer, keep, of);
                (largest_in(layer, &blocks), Some(blocks))
            }
            Some(Pruning::Pattern { flat: false, .. }) if request.is_systolic && !is_named => (all(), None),
            pruning => (pruning.map_or_else(all, |pruning| mask(layer, pruning)), None),
        };
        pruned |= layer.weights.iter().zip(&kept).any(|(&weight, kept)| weight != 0.0 && !kept);
        if pruned {
            if network.layers.len() > limits::PRUNED_LAYERS {
                let cause = format!("hwgen prunes models of at most {} layers", limits::PRUNED_LAYERS);
                return Err(Error::too_large(cause, "prune it before you export it: hwgen finds the zeros"));
            }
            let current = Instance::float(network)?;
            refit(&mut network.layers[index], index, (&kept, blocks.as_ref()), [original, &current], frames);
        }
    }
    Ok(pruned)
}

/// Whether each score is among those left when so many of the smallest go.
fn survivors(scores: impl Iterator<Item = f64>, dropped: usize) -> Vec<bool> {
    let ranked = scores.enumerate().sorted_by(|a, b| a.1.total_cmp(&b.1)).collect_vec();
    let mut kept = vec![true; ranked.len()];
    ranked.iter().take(dropped).for_each(|(index, _)| kept[*index] = false);
    kept
}

/// So many places, and how many of them go.
fn block(places: &[usize], keep: usize, of: usize) -> (Vec<usize>, usize) {
    (places.into(), places.len() - places.len().saturating_mul(keep).div_ceil(of))
}

/// No block has weights of two taps.
fn blocks_of_channels(layer: &Layer, keep: usize, of: usize) -> Blocks {
    let taps = layer.length() / layer.shape[1];
    let of_tap = |tap: usize| {
        (tap..layer.length()).step_by(taps).collect_vec().chunks(of).map(|own| block(own, keep, of)).collect_vec()
    };
    (0..taps).flat_map(of_tap).collect()
}

fn largest_in(layer: &Layer, blocks: &Blocks) -> Vec<bool> {
    let mut kept = vec![true; layer.weights.len()];
    for (filter, kept) in layer.weights.chunks(layer.length()).zip(kept.chunks_mut(layer.length())) {
        for (places, dropped) in blocks {
            let left = survivors(places.iter().map(|&place| filter[place].abs()), *dropped);
            places.iter().zip(left).for_each(|(&place, left)| kept[place] = left);
        }
    }
    kept
}

fn mask(layer: &Layer, pruning: Pruning) -> Vec<bool> {
    let filters = layer.weights.chunks(layer.length());
    let length = layer.length();
    let by_magnitude = |weights: &[f64], dropped| survivors(weights.iter().map(|weight| weight.abs()), dropped);
    match pruning {
        Pruning::Magnitude(share) => by_magnitude(
            &layer.weights,
            ((share * layer.weights.len() as f64 - 1e-9).ceil() as usize).min(layer.weights.len() - 1),
        ),
        Pruning::Pattern { keep, of, flat } => {
            // Channels innermost, as they stream, and as other sparse hardware has them.
            let taps: usize = if flat { 1 } else { layer.shape.iter().skip(2).product() };
            let order = (0..taps).flat_map(|tap| (tap..length).step_by(taps)).collect_vec();
            largest_in(layer, &order.chunks(of).map(|own| block(own, keep, of)).collect())
        }
        // An output channel cannot go, and a depthwise one goes with the channel that feeds it.
        Pruning::Channels(_) if layer.is_last || layer.groups > 1 => vec![true; layer.weights.len()],
        Pruning::Channels(share) => {
            let kept =
                survivors(filters.map(|filter| dot(filter, filter)), (share * layer.bias.len() as f64 + 1e-9) as usize);
            kept.into_iter().flat_map(|kept| std::iter::repeat_n(kept, length)).collect()
        }
    }
}
