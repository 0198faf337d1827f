//! A layer's sums pass through one requantizer on their way out of the array. Where several nodes read them, or one
//! picks some of their channels, each reader gets a layer of its own. Computing a sum again takes far less than reading
//! it on the scalar unit.

use super::view::bias_of;
use crate::ir::index_map::IndexMap;
use crate::ir::integer::{Graph, Node, Op, Reduce, Window};
use itertools::Itertools;
use std::borrow::Cow;

/// The window of just those filters that a gather picks from every pixel, if that is what it does.
fn picked(window: &Window, weights: &[i32], sources: &IndexMap) -> Option<Window> {
    let sources = sources.sources();
    let filters = &sources[..sources.len() / window.output_pixels()];
    let each_pixel = (0..window.output_pixels())
        .flat_map(|pixel| filters.iter().map(move |&own| pixel * window.filters + own as usize));
    let suits = window.groups == 1
        && filters.iter().all(|&own| (own as usize) < window.filters)
        && each_pixel.eq(sources.iter().map(|&source| source as usize));
    let length = weights.len() / window.filters;
    suits.then(|| {
        let weights = filters.iter().flat_map(|&own| &weights[own as usize * length..][..length]).copied().collect();
        Window { filters: filters.len(), reduce: Reduce::Dot(weights), ..*window }
    })
}

/// A node's window and weights, if it gives sums that do not fit a byte.
fn wide_sums(node: &Node) -> Option<(&Window, &[i32])> {
    let Op::Window(window @ Window { reduce: Reduce::Dot(weights), .. }) = &node.op else { return None };
    bias_of(node.range).is_none().then_some((window, weights))
}

pub fn unshared(graph: &Graph) -> Cow<'_, Graph> {
    let counts = graph.reader_counts();
    let is_shared = |node: &Node| match (&node.op, &node.inputs[..]) {
        (Op::Gather { .. }, &[input]) => wide_sums(&graph.nodes[input]).is_some(),
        (Op::Map(_), &[input]) => {
            let before = &graph.nodes[input];
            let is_wide_join = matches!(before.op, Op::Join(_)) && bias_of(before.range).is_none();
            (wide_sums(before).is_some() || is_wide_join) && counts[input] > 1
        }
        _ => false,
    };
    if graph.has_feedback() || !graph.nodes.iter().any(is_shared) {
        return Cow::Borrowed(graph);
    }
    let mut own = Graph::default();
    let mut moved = Vec::new();
    for node in &graph.nodes {
        let mut copy = Node { inputs: node.inputs.iter().map(|&input| moved[input]).collect(), ..node.clone() };
        if is_shared(node) {
            let layer = own.nodes[copy.inputs[0]].clone();
            match (&node.op, wide_sums(&layer)) {
                (Op::Gather { sources, .. }, Some((window, weights))) => {
                    if let Some(window) = picked(window, weights, sources) {
                        copy = Node { elements: node.elements, row: window.filters, op: Op::Window(window), ..layer };
                    }
                }
                _ => {
                    copy.inputs = vec![own.nodes.len()];
                    own.nodes.push(layer);
                }
            }
        }
        moved.push(own.nodes.len());
        own.nodes.push(copy);
    }
    [own.inputs, own.outputs] =
        [&graph.inputs, &graph.outputs].map(|ids| ids.iter().map(|&id| moved[id]).collect_vec());
    own.prune();
    Cow::Owned(own)
}
