//! The state of a lowering, and how it adds nodes to the integer graph.

use super::capacities::CapacityLog;
use super::order::Order;
use super::settle::Target;
use super::value::Value;
use crate::ir::chain::Chain;
use crate::ir::host::Host;
use crate::ir::integer::{Capacity, Graph, Id, Map, Node, Op, Window};
use crate::ir::model::{self, Model};
use crate::{Error, Range, Result, limits};
use std::collections::HashMap;

/// A feedback whose source is not lowered yet.
#[derive(Clone)]
pub struct OpenFeedback {
    pub node: Id,
    pub state: model::Id,
    /// The order of the state's codes, and the quantizer that makes them.
    pub order: Order,
    pub target: Target,
}

/// Where an embedding's table is kept, which sets how large it may be.
#[derive(Clone, Copy, PartialEq)]
pub enum Tables {
    OnChip,
    External,
}

pub struct Lowerer<'a> {
    pub tables: Tables,
    pub model: &'a Model,
    pub readers: Vec<Vec<model::Id>>,
    pub preferred: Vec<Option<Order>>,
    pub values: HashMap<model::Id, Value>,
    /// For the codes of a quantizer, the tensor that they are a function of.
    pub origins: HashMap<Id, (Id, Chain)>,
    /// For each integer node, those that take it as their first input.
    pub consumers: Vec<Vec<Id>>,
    pub graph: Graph,
    pub host: Host,
    /// The node of the model that is being lowered.
    pub current: model::Id,
    /// For each state, the node of the model that gives its next value.
    pub nexts: HashMap<model::Id, model::Id>,
    pub open_feedbacks: Vec<OpenFeedback>,
    /// For writable weights.
    pub capacities: Option<CapacityLog<'a>>,
}

impl<'a> Lowerer<'a> {
    pub fn node(&self) -> &'a model::Node {
        &self.model.nodes[self.current]
    }

    /// Whether the current node gives terms that the same operator goes on to sum, as a matrix product does.
    pub fn is_summed_by_its_operator(&self) -> bool {
        let mut readers = self.readers[self.current].iter().map(|&reader| &self.model.nodes[reader]);
        readers.any(|reader| matches!(reader.op, model::Op::Reduce(_)) && reader.name == self.node().name)
    }

    pub fn operand_shape(&self, index: usize) -> &'a [usize] {
        &self.model.nodes[self.node().inputs[index]].shape
    }

    pub fn operand(&self, index: usize) -> Result<Value> {
        let constant = || {
            Error::unsupported(
                "it takes a constant where hwgen needs an activation",
                "fold the constant into a neighbouring node",
            )
        };
        self.values.get(&self.node().inputs[index]).cloned().ok_or_else(constant)
    }

    pub fn range(&self, tensor: Id) -> Range {
        self.graph.nodes[tensor].range
    }

    /// Adds a node named after the current one, or finds the same node again.
    pub fn add(&mut self, op: Op, inputs: &[Id], elements: usize, row: usize, range: Range) -> Id {
        let siblings = inputs.first().map_or(&[][..], |&input| &self.consumers[input]);
        if let Some(&same) =
            siblings.iter().find(|&&id| self.graph.nodes[id].op == op && self.graph.nodes[id].inputs == inputs)
        {
            return same;
        }
        let id = self.graph.nodes.len();
        let name = self.node().name.clone();
        self.graph.nodes.push(Node {
            name,
            op,
            inputs: inputs.to_vec(),
            elements,
            row,
            range: range.including(0),
            capacity: None,
        });
        self.consumers.push(Vec::new());
        inputs.iter().take(1).for_each(|&input| self.consumers[input].push(id));
        id
    }

    pub fn add_maps(&mut self, tensor: Id, maps: Vec<Map>) -> Id {
        maps.into_iter().fold(tensor, |input, map| self.add_map(input, map, None))
    }

    pub fn add_map(&mut self, input: Id, map: Map, capacity: Option<Capacity>) -> Id {
        let Node { elements, row, .. } = &self.graph.nodes[input];
        let range = Capacity::results(capacity, &map.step);
        let id = self.add(Op::Map(map), &[input], *elements, *row, range);
        self.graph.nodes[id].capacity = capacity;
        id
    }

    pub fn add_window(&mut self, input: Id, window: Window, range: Range) -> Id {
        // A port is free to pack its elements as the window reads them.
        if self.graph.nodes[input].op == Op::Input {
            self.graph.nodes[input].row = if window.depth > 1 { window.depth } else { window.groups };
        }
        let row = window.groups * window.filters;
        let elements = window.output_pixels() * row;
        self.add(Op::Window(window), &[input], elements, row, range)
    }
}

/// The range of the values, if hardware can hold it.
pub fn checked_range(values: impl IntoIterator<Item = i128>) -> Result<Range> {
    let range = Range::spanning(values.into_iter().map(|value| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64));
    if range.including(0).bits() > limits::TENSOR_BITS {
        return Err(Error::too_large(
            format!("its result needs more than {} bits", limits::TENSOR_BITS),
            "put a quantizer before it",
        ));
    }
    Ok(range)
}
