//! Finds the rows and columns of each image that a later layer reads. A pool that rounds its size down leaves some out.

use super::Network;
use crate::ir::model::{Id, Op};

/// For each node that the outputs depend on: if it is an image, on how many of its first rows and columns.
pub fn needed_corners(network: &Network, outputs: &[Id]) -> Vec<Option<[usize; 2]>> {
    let model = &network.model;
    let whole = |id: Id| model.nodes[id].shape.last_chunk().copied().unwrap_or([1; 2]);
    let is_flat =
        |id: Id| model.constant(id).is_some() && model.nodes[id].shape.iter().rev().take(2).all(|&size| size == 1);
    let mut corners = vec![None; model.nodes.len()];
    outputs.iter().for_each(|&output| corners[output] = Some(whole(output)));
    for id in model.live().into_iter().rev() {
        let Some(corner) = corners[id] else { continue };
        let node = &model.nodes[id];
        for (index, &input) in node.inputs.iter().enumerate() {
            let wanted = match node.op {
                _ if index > 0 || network.norms.contains_key(&id) => whole(input),
                Op::Conv { slides, .. } | Op::Pool { slides, .. } => [0, 1].map(|at| {
                    let slide = slides[at];
                    ((corner[at] - 1) * slide.stride + slide.extent()).saturating_sub(slide.pad).min(slide.size)
                }),
                Op::Unary(_) => corner,
                Op::Binary(_) if is_flat(node.inputs[1]) => corner,
                _ => whole(input),
            };
            let so_far = corners[input].unwrap_or([1; 2]);
            corners[input] = Some([0, 1].map(|at| so_far[at].max(wanted[at])));
        }
    }
    corners
}
