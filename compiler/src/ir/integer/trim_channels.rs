//! Removes the channels that pruning left dead, along with what fed them.

use super::{Graph, Id, Linear, Map, Node, Op, Pattern, Reduce, Step, Window};
use crate::ir::tensor::one_period;
use itertools::{Itertools, iproduct};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Tensors that share their channels: layers make them, other nodes work on each channel alone, and layers read them.
struct Region {
    channels: usize,
    tensors: BTreeSet<Id>,
    /// The layers that read the tensors.
    exits: BTreeSet<Id>,
}

/// A channel is dead if no layer reads it, or if it is constant and can become a bias of those that do. The live
/// channels of a sparse layer are sorted by their number of weights, so that filters side by side take equally long.
/// Where a layer reads them in a pattern that saves more, they keep their order, and go only in whole blocks.
/// Leaves alone the channels of ports, and of tensors that are gathered or concatenated. No result changes.
pub fn trim_channels(graph: &mut Graph) {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut id = 0;
        let mut readers = Vec::new();
        while id < graph.nodes.len() {
            // Only a new bias changes who reads what.
            if readers.len() != graph.nodes.len() {
                readers = graph.readers();
            }
            changed |= Region::around(graph, &readers, id).is_some_and(|region| region.trim(graph));
            id += 1;
        }
    }
}

/// The window and weights of a layer in which every filter reads every channel.
fn layer(node: &Node) -> Option<(&Window, &[i32])> {
    match &node.op {
        Op::Window(window @ Window { groups: 1, reduce: Reduce::Dot(weights), .. }) => Some((window, weights)),
        _ => None,
    }
}

/// The weights of one output channel. A node that has none gives an empty list.
fn filter(node: &Node, channel: usize) -> &[i32] {
    match &node.op {
        Op::Window(window @ Window { reduce: Reduce::Dot(weights), .. }) => {
            &weights[channel * window.taps() * window.depth..][..window.taps() * window.depth]
        }
        _ => &[],
    }
}

impl Region {
    fn around(graph: &Graph, readers: &[Vec<Id>], source: Id) -> Option<Self> {
        let channels =
            layer(&graph.nodes[source]).map(|(window, _)| window.filters).filter(|&channels| channels > 1)?;
        let keeps_channels = |node: &Node| match &node.op {
            Op::Window(window) => (window.groups, window.depth, window.filters) == (channels, 1, 1),
            op => matches!(op, Op::Map(_) | Op::Join(_)),
        };
        let mut region = Self { channels, tensors: BTreeSet::new(), exits: BTreeSet::new() };
        let mut open = vec![source];
        while let Some(id) = open.pop() {
            if !region.tensors.insert(id) {
                continue;
            }
            let node = &graph.nodes[id];
            if graph.outputs.contains(&id) || !keeps_channels(node) && layer(node)?.0.filters != channels {
                return None;
            }
            open.extend(node.inputs.iter().filter(|_| keeps_channels(node)));
            for (reader, node) in readers[id].iter().map(|&reader| (reader, &graph.nodes[reader])) {
                match layer(node) {
                    Some((window, _)) if window.depth.is_multiple_of(channels) => _ = region.exits.insert(reader),
                    _ if keeps_channels(node) => open.push(reader),
                    _ => return None,
                }
            }
        }
        Some(region)
    }

    /// For each node of the region, the one value of each channel that has only one.
    fn constants(&self, graph: &Graph) -> BTreeMap<Id, Vec<Option<i64>>> {
        let mut fixed = BTreeMap::<Id, Vec<bool>>::new();
        for (id, node) in self.tensors.iter().map(|&id| (id, &graph.nodes[id])) {
            let is_empty =
                |channel| !filter(node, channel).is_empty() && filter(node, channel).iter().all(|&weight| weight == 0);
            let inherits =
                |channel: usize| layer(node).is_none() && node.inputs.iter().all(|input| fixed[input][channel]);
            let own = (0..self.channels).map(|channel| is_empty(channel) || inherits(channel)).collect_vec();
            fixed.insert(id, own);
        }
        if !fixed.values().any(|fixed| fixed.contains(&true)) {
            return self.tensors.iter().map(|&id| (id, vec![None; self.channels])).collect();
        }
        let mut tensors = vec![Vec::new(); graph.nodes.len()];
        let constants = fixed.into_iter().map(|(id, fixed)| {
            // Zero is right for the empty filters, and the other channels are not looked at.
            let node = &graph.nodes[id];
            tensors[id] = if layer(node).is_some() { vec![0; node.elements] } else { node.evaluate(&tensors) };
            let value =
                |channel: usize| tensors[id][channel..].iter().step_by(self.channels).copied().all_equal_value().ok();
            (id, (0..self.channels).map(|channel| fixed[channel].then(|| value(channel))?).collect())
        });
        constants.collect()
    }

    /// The channels that must stay together for the exits' patterns, if one saves more than keeping only `live` does.
    fn block(&self, graph: &Graph, live: usize) -> Option<usize> {
        let patterns = self.exits.iter().filter_map(|&exit| {
            let (window, weights) = layer(&graph.nodes[exit])?;
            Pattern::find(weights, window.taps() * window.depth)
        });
        let saving = patterns.filter(|pattern| pattern.keep * self.channels < live * pattern.of);
        saving
            .map(|pattern| pattern.of)
            .max()
            .map(|of| if self.channels.is_multiple_of(of) { of } else { self.channels })
    }

    /// Returns whether a channel went.
    fn trim(&self, graph: &mut Graph) -> bool {
        let channels = self.channels;
        let constants = self.constants(graph);
        // The operand that an exit can take a channel for, if it can do without it.
        let stand_in = |exit: Id, channel: usize| {
            let (window, weights) = layer(&graph.nodes[exit])?;
            let constant = constants[&graph.nodes[exit].inputs[0]][channel]
                .map(|code| if window.bipolar { 2 * code - 1 } else { code });
            let unread = || weights[channel..].iter().step_by(channels).all(|&weight| weight == 0).then_some(0);
            constant.filter(|&operand| !window.padded() || operand == window.fill).or_else(unread)
        };
        let mut kept = (0..channels)
            .filter(|&channel| self.exits.iter().any(|&exit| stand_in(exit, channel).is_none()))
            .collect_vec();
        kept.extend(kept.is_empty().then_some(0));
        let block = self.block(graph, kept.len());
        if let Some(block) = block {
            kept = kept
                .iter()
                .map(|channel| channel / block)
                .dedup()
                .flat_map(|live| live * block..(live + 1) * block)
                .collect();
        }
        let is_live = (0..channels).map(|channel| kept.binary_search(&channel).is_ok()).collect_vec();
        let nodes = &graph.nodes;
        let filters = |channel: usize| self.tensors.iter().map(move |&id| filter(&nodes[id], channel));
        let nonzero = |channel| filters(channel).flatten().filter(|&&weight| weight != 0).count();
        let weights = kept.len() * filters(0).map(<[i32]>::len).sum::<usize>();
        if block.is_none() && 4 * kept.iter().map(|&channel| nonzero(channel)).sum::<usize>() < 3 * weights {
            kept.sort_by_cached_key(|&channel| Reverse(nonzero(channel)));
        }
        if kept.iter().copied().eq(0..channels) {
            self.tensors.iter().for_each(|&id| graph.nodes[id].row = channels);
            return false;
        }
        let biases = self.exits.iter().map(|&exit| {
            let operands = (0..channels)
                .map(|channel| stand_in(exit, channel).filter(|_| !is_live[channel]).unwrap_or(0))
                .collect_vec();
            let filters = 0..layer(&graph.nodes[exit]).map_or(0, |(window, _)| window.filters);
            filters
                .map(|index| {
                    filter(&graph.nodes[exit], index)
                        .iter()
                        .zip(operands.iter().cycle())
                        .map(|(&weight, x)| i64::from(weight) * x)
                        .sum()
                })
                .collect_vec()
        });
        let biases: Vec<Vec<i64>> = biases.collect();
        self.exits.iter().for_each(|&exit| keep_inputs(&mut graph.nodes[exit], channels, &kept));
        self.tensors.iter().for_each(|&id| keep_outputs(&mut graph.nodes[id], channels, &kept));
        for (&exit, bias) in self.exits.iter().zip(biases).rev().filter(|(_, bias)| bias.iter().any(|&bias| bias != 0))
        {
            add_bias(graph, exit, if self.tensors.contains(&exit) { select(&bias, channels, 1, &kept) } else { bias });
        }
        kept.len() < channels
    }
}

/// From values that go round so many channels, `run` at a time, those of the kept channels.
fn select<T: Copy>(values: &[T], channels: usize, run: usize, kept: &[usize]) -> Vec<T> {
    iproduct!(values.chunks(channels * run), kept)
        .flat_map(|(round, channel)| &round[channel * run..][..run])
        .copied()
        .collect()
}

fn keep_inputs(node: &mut Node, channels: usize, kept: &[usize]) {
    if let Op::Window(Window { depth, reduce: Reduce::Dot(weights), .. }) = &mut node.op {
        *depth = *depth / channels * kept.len();
        *weights = select(weights, channels, 1, kept);
    }
}

fn keep_outputs(node: &mut Node, channels: usize, kept: &[usize]) {
    node.elements = node.elements / channels * kept.len();
    node.row = kept.len();
    match &mut node.op {
        Op::Map(Map { classes, .. }) => {
            let whole_rounds = classes.repeat(num_integer::lcm(classes.len(), channels) / classes.len());
            *classes = one_period(select(&whole_rounds, channels, 1, kept));
        }
        Op::Window(window) => {
            if let Reduce::Dot(weights) = &mut window.reduce {
                *weights = select(weights, channels, weights.len() / channels, kept);
            }
            *(if window.groups == 1 { &mut window.filters } else { &mut window.groups }) = kept.len();
        }
        _ => {}
    }
}

/// Inserts a step after the layer that adds what its constant channels gave.
fn add_bias(graph: &mut Graph, layer: Id, bias: Vec<i64>) {
    graph.references().filter(|id| **id >= layer).for_each(|id| *id += 1);
    let Node { name, elements, row, range, .. } = &graph.nodes[layer];
    let map = Map {
        classes: (0..bias.len() as u32).collect(),
        step: Step::Linear(Linear::exact(bias.into_iter().map(|bias| (1, bias)), *range)),
    };
    let biased = Node {
        name: name.clone(),
        op: Op::Map(map),
        inputs: vec![layer],
        elements: *elements,
        row: *row,
        range: *range,
        capacity: None,
    };
    graph.nodes.insert(layer + 1, biased);
}
