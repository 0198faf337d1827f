//! Lowers the integer graph to the engine's layers.
//!
//! The array and the vector unit take tensors of bytes, and give bytes through one requantizer. On a wide engine an
//! element may have two. Whatever does not have that form goes through the scalar unit, which is slow, and takes
//! anything that fits 64 bits.

mod blends;
mod concats;
mod factors;
mod gains;
mod hoist;
mod image;
mod joins;
mod lookup;
mod maps;
mod moves;
mod ports;
mod products;
mod requantizer;
mod rows;
mod scalar;
mod scalar_code;
mod sums;
mod terms;
mod unroll;
mod unshare;
mod view;
mod walks;
mod windows;

use super::isa::MOST_TERMS;
use super::network::{Buffer, BufferId, Location, Network};
use super::{Engine, Port};
use crate::ir::integer::{Combine, Graph, Id, Map, Node, Op, Reduce, Window};
use crate::{Context, Range, Result};
use itertools::Itertools;
use requantizer::Requantizer;
use rows::FEW_ELEMENTS;
use std::collections::{BTreeSet, HashMap};
use sums::{MOST_TERM_DIGITS, Sums};
use view::{Cell, View, bias_of, digit_form, wide_bias_of};

/// In how many bytes the array's tensors and weights are held.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Narrowest,
    /// In two, even where one would do, as a model of 16 bits has them. It takes a wide engine.
    Wide,
}

/// Whether a layer has inputs that only a wide engine takes, or weights that it takes faster.
pub fn wants_a_wide_engine(graph: &Graph) -> bool {
    graph.nodes.iter().any(|node| match &node.op {
        Op::Window(Window { reduce: Reduce::Dot(weights), .. }) => {
            bias_of(graph.nodes[node.inputs[0]].range).is_none() || weights.iter().any(|weight| weight.abs() > 256)
        }
        _ => false,
    })
}

/// Whether it has sums or products of wide tensors that would take the scalar unit a twentieth of the array's time.
pub fn gains_from_a_wide_engine(graph: &Graph, engine: &Engine) -> bool {
    const SCALAR_CYCLES: usize = 10;
    let is_for_terms = |node: &&Node| {
        let Op::Join(join) = &node.op else { return false };
        let [a, b] = [0, 1].map(|side| digit_form(graph.nodes[node.inputs[side]].range).0);
        match join.combine {
            Combine::Add => a.max(b) == 2,
            Combine::Mul => (2..=MOST_TERMS).contains(&(a * b)) && a.max(b) <= MOST_TERM_DIGITS,
            Combine::Max => false,
        }
    };
    let joins = graph.nodes.iter().filter(is_for_terms).map(|node| node.elements);
    let elements: usize = joins.filter(|&elements| elements >= FEW_ELEMENTS).sum();
    20 * SCALAR_CYCLES * elements > graph.macs() as usize / engine.tile_bytes()
}

struct Lowerer<'a> {
    graph: &'a Graph,
    engine: &'a Engine,
    storage: Storage,
    /// The nodes that read each node. An output port counts as `None`.
    readers: Vec<Vec<Option<Id>>>,
    /// A gather has no view until a layer needs its elements in place.
    views: HashMap<Id, View>,
    /// Maps that an earlier layer has taken in.
    done: Vec<bool>,
    /// The joins that multiply for a matrix product.
    products: BTreeSet<Id>,
    network: Network,
    inputs: Vec<Port>,
}

/// Also returns the input ports and the output ports.
pub fn lower(graph: &Graph, engine: &Engine, storage: Storage) -> Result<(Network, [Vec<Port>; 2])> {
    let graph = unroll::unrolled(graph)?;
    let graph = unshare::unshared(&graph);
    let graph = hoist::hoisted(&graph);
    let graph = &*unshare::unshared(&graph);
    let mut readers = vec![Vec::new(); graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate() {
        node.inputs.iter().for_each(|&input| readers[input].push(Some(id)));
    }
    graph.outputs.iter().for_each(|&id| readers[id].push(None));
    let views = HashMap::new();
    let done = vec![false; graph.nodes.len()];
    let mut lowerer = Lowerer {
        graph,
        engine,
        storage,
        readers,
        views,
        done,
        products: graph.matrix_products(),
        network: Network::default(),
        inputs: Vec::new(),
    };
    for (id, node) in graph.nodes.iter().enumerate() {
        if !lowerer.done[id] {
            lowerer.lower_node(id).in_node(&node.name)?;
        }
    }
    let outputs = graph.outputs.iter().map(|&id| lowerer.output(id)).try_collect()?;
    lowerer.place_inputs();
    Ok((lowerer.network, [lowerer.inputs, outputs]))
}

impl<'a> Lowerer<'a> {
    fn lower_node(&mut self, id: Id) -> Result<()> {
        match &self.graph.nodes[id].op {
            Op::Input => self.input(id),
            Op::Map(_) => self.maps(id)?,
            Op::Window(window) => self.window(id, window)?,
            Op::Join(join) => self.join(id, join)?,
            Op::Gather { sources, .. } => self.select_channels(id, &sources.sources()),
            Op::Concat { chunks } => self.concat(id, chunks)?,
            Op::Feedback(_) => {
                return Err(crate::Error::unsupported(
                    "a systolic engine keeps nothing between frames",
                    "use --arch streaming",
                ));
            }
        }
        Ok(())
    }

    fn only_reader(&self, id: Id) -> Option<Id> {
        if let [reader] = self.readers[id][..] { reader } else { None }
    }

    /// The node, and the maps after it whose operands nothing else reads.
    fn chain(&self, id: Id) -> Vec<Id> {
        let next = |&id: &Id| self.only_reader(id).filter(|&reader| matches!(self.graph.nodes[reader].op, Op::Map(_)));
        std::iter::successors(Some(id), next).collect()
    }

    fn steps(&self, ids: &[Id]) -> Vec<(&'a Map, Range)> {
        let nodes = ids.iter().map(|&id| &self.graph.nodes[id]);
        nodes.filter_map(|node| if let Op::Map(map) = &node.op { Some((map, node.range)) } else { None }).collect()
    }

    /// The requantizer behind a node, which takes in the node too if it is a map. Also returns the nodes that it covers.
    fn requantizer(&self, id: Id, sums: &Sums) -> Option<(Requantizer, Vec<Id>)> {
        let node = &self.graph.nodes[id];
        let mut chain = self.chain(id);
        let is_map = matches!(node.op, Op::Map(_));
        let domain = if is_map { self.graph.nodes[node.inputs[0]].range } else { node.range };
        let (requantizer, maps) =
            Requantizer::fit(domain, &self.steps(&chain), (sums.places.len(), sums.lowered()), self.engine)?;
        let requantizer = sums.suited(requantizer, self.engine.total_bits())?;
        chain.truncate(maps + usize::from(!is_map));
        (!chain.is_empty()).then_some((requantizer, chain))
    }

    fn finish(&mut self, chain: &[Id], view: View) {
        chain.iter().for_each(|&id| self.done[id] = true);
        self.views.extend(chain.last().map(|&id| (id, view)));
    }

    fn buffer(&mut self, pixels: usize, bytes: usize, width: usize) -> BufferId {
        let pitch = bytes.next_multiple_of(self.engine.word_bytes());
        self.network.buffers.push(Buffer { pixels, pitch, width, location: Location::Free });
        self.network.buffers.len() - 1
    }

    /// A new buffer with the channels side by side.
    fn dense_view(&mut self, elements: usize, channels: usize, bias: Option<i64>) -> View {
        let (cell, size) = if bias.is_some() { (Cell::Byte, 1) } else { (Cell::Wide, 8) };
        let buffer = self.buffer(elements / channels, channels * size, 1);
        View { buffer, places: (0..channels).map(|channel| channel * size).collect(), bias: bias.unwrap_or(0), cell }
    }

    /// The same with so many signed digits for each element, as the array has them.
    fn digit_view(&mut self, elements: usize, channels: usize, count: usize, bias: i64) -> View {
        let apart = channels.next_multiple_of(self.engine.word_bytes());
        let buffer = self.buffer(elements / channels, apart * count, 1);
        View { buffer, places: (0..channels).collect(), bias, cell: Cell::of(count, apart) }
    }

    fn address(&self, view: &View, element: usize) -> usize {
        element / view.places.len() * self.network.buffers[view.buffer].pitch + view.places[element % view.places.len()]
    }

    /// The channels that suit a tensor's first reader.
    fn wanted_channels(&self, id: Id) -> usize {
        let last = *self.chain(id).last().unwrap_or(&id);
        let node = &self.graph.nodes[id];
        match self.readers[last].first().copied().flatten().map(|reader| &self.graph.nodes[reader].op) {
            Some(Op::Window(window)) => window.groups * window.depth,
            _ => node.row,
        }
    }

    fn is_for_the_array(&self, view: &View) -> bool {
        view.cell == Cell::Byte || self.engine.wide && view.apart().is_some()
    }

    /// Whether a pass can add its digits up.
    fn is_for_terms(&self, view: &View) -> bool {
        view.digits().is_some_and(|count| count == 1 || self.engine.wide && count <= MOST_TERM_DIGITS)
    }

    fn array_view(&self, id: Id) -> Option<View> {
        self.views.get(&id).filter(|view| self.is_for_the_array(view)).cloned()
    }

    /// A tensor whose pixels make up those of a window. `None` if its codes do not fit the array.
    fn operand(&mut self, id: Id, window: &Window) -> Result<Option<View>> {
        let channels = window.groups * window.depth;
        let is_dense = window.depth > 1 || window.filters > 1;
        let suits = |view: &View| {
            channels == view.places.len()
                || channels.is_multiple_of(view.places.len()) && (is_dense || view.cell == Cell::Byte)
        };
        let range = self.graph.nodes[id].range;
        let is_wide = self.engine.wide && wide_bias_of(range).is_some() && matches!(window.reduce, Reduce::Dot(_));
        match self.array_view(id).filter(suits) {
            None if bias_of(range).is_some() || is_wide => self.copy(id, channels, true).map(Some),
            view => Ok(view),
        }
    }
}
