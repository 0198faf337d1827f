//! Keeps an attention mask from setting the range of the scores.
//!
//! A mask adds minus infinity or a huge number, where any that is well below the other scores gives the same Softmax.
//! So each tensor that carries the mask to a Softmax gets a bound, which the calibration data's scores set.

use super::deviation::Frame;
use super::measure;
use super::network::Network;
use crate::ir::model::Id;
use crate::onnx::proto::NodeProto;
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// A score below minus this is masked, provided that all the others are within a quarter of it.
const MASKED: f64 = 1e3;
/// In float32 a mask past this swallows its score, so that a row which is wholly masked comes out even.
const SWALLOWING: f64 = 1e8;
/// So far below the others, a score has a weight of six in a million.
const MARGIN: f64 = 12.0;
/// New frames reach past the calibration data.
const HEADROOM: f64 = 1.25;

/// The least and the greatest value, with zero between them.
#[derive(Clone, Copy, Default)]
struct Extremes {
    all: [f64; 2],
    unmasked: [f64; 2],
}

impl Extremes {
    fn of(values: &[f64]) -> Self {
        let single = |&x: &f64| Self { all: [x; 2], unmasked: [if x > -MASKED { x } else { 0.0 }; 2] };
        values.iter().map(single).fold(Self::default(), Self::union)
    }

    fn union(self, other: Self) -> Self {
        let both = |a: [f64; 2], b: [f64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        Self { all: both(self.all, other.all), unmasked: both(self.unmasked, other.unmasked) }
    }
}

/// For each tensor that carries a mask, its floor if that is negative, and otherwise its ceiling. `spelled` has the
/// scores of each Softmax that is no node any more.
pub fn bounds(network: &Network, spelled: &[String], frames: &[&Frame]) -> HashMap<String, f64> {
    let makers: HashMap<&String, &NodeProto> =
        network.nodes.iter().flat_map(|node| node.output.iter().map(move |name| (name, node))).collect();
    let softmaxes = network.nodes.iter().filter(|node| node.op_type == "Softmax");
    let scores = softmaxes
        .filter_map(|node| node.input.first())
        .chain(spelled)
        .filter(|name| makers.contains_key(name))
        .collect_vec();
    let mut bounds = HashMap::new();
    if scores.iter().all(|name| carriers(network, makers[name]).is_empty()) {
        return bounds;
    }
    let measured = extremes(network, frames);
    let extremes = |name: &String| {
        let id: Id = network.tensors[name];
        network.model.constant(id).map_or(measured[id], |constant| Extremes::of(&constant.values))
    };
    for scores in scores {
        let Extremes { all: [least, _], unmasked } = extremes(scores);
        if least > -MASKED || unmasked.iter().any(|end| end.abs() > MASKED / 4.0) {
            continue;
        }
        let [low, high] = unmasked.map(|end| end * HEADROOM);
        let mask_floor = low - high - MARGIN;
        let own_floor = if least < -SWALLOWING { low - MARGIN } else { low + mask_floor };
        let mut open = vec![(scores, 1.0, own_floor)];
        let mut seen = HashSet::new();
        while let Some((name, gain, floor)) = open.pop() {
            if extremes(name).all.iter().all(|end| end * gain > -MASKED) || !seen.insert(name) {
                continue;
            }
            let bound = bounds.entry(name.clone()).or_insert(0.0);
            *bound = std::cmp::max_by(*bound, floor / gain, |a: &f64, b| a.abs().total_cmp(&b.abs()));
            let inputs = makers.get(name).into_iter().flat_map(|maker| carriers(network, maker));
            open.extend(inputs.map(|(input, own)| (input, gain * own, mask_floor.min(floor))));
        }
    }
    bounds
}

/// The inputs through which a mask can reach the node's result, each with what the node multiplies it by.
fn carriers<'a>(network: &Network, node: &'a NodeProto) -> Vec<(&'a String, f64)> {
    let factor = |index: usize| {
        let constant = network.model.constant(*network.tensors.get(node.input.get(index)?)?)?;
        constant.uniform().filter(|factor| (1.0 / MASKED..MASKED).contains(&factor.abs()))
    };
    let gains = match node.op_type.as_str() {
        "Add" | "Concat" | "Min" | "Sum" => vec![Some(1.0); node.input.len()],
        "Sub" => vec![Some(1.0), Some(-1.0)],
        "Where" => vec![None, Some(1.0), Some(1.0)],
        "Mul" => vec![factor(1), factor(0)],
        "Div" => vec![factor(1).map(f64::recip)],
        "Cast" | "Clip" | "Dropout" | "Expand" | "Flatten" | "Gather" | "Identity" | "Max" | "Reshape" | "Slice"
        | "Squeeze" | "Tile" | "Transpose" | "Unsqueeze" => vec![Some(1.0)],
        _ => Vec::new(),
    };
    node.input.iter().zip(gains).filter_map(|(input, gain)| Some((input, gain?))).collect()
}

/// For each node of the model that is not a constant.
fn extremes(network: &Network, frames: &[&Frame]) -> Vec<Extremes> {
    let of_frame = |_, frame: &Frame| {
        let mut own = vec![Extremes::default(); network.model.nodes.len()];
        network.model.watch(&measure::slices(frame), &mut |id, values| own[id] = Extremes::of(values));
        own
    };
    let mut all = vec![Extremes::default(); network.model.nodes.len()];
    measure::for_each(frames, of_frame, |own| all.iter_mut().zip(own).for_each(|(all, own)| *all = all.union(own)));
    all
}
