//! The graph itself.
//!
//! [`Model::push`] keeps the invariants: a node follows its inputs, is within the size limits, and is a constant if all
//! its inputs are. A tensor that is not a constant has at least one element.

use super::evaluate::evaluate;
use super::function::Precision;
use super::node::{Id, Node, Op};
use super::signature::Signature;
use super::slide::Slide;
use super::windows::Filters;
use crate::ir::tensor::{DataType, Tensor};
use crate::{Error, Result, limits, require};
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub nodes: Vec<Node>,
    pub inputs: Vec<(Signature, Id)>,
    pub outputs: Vec<(Signature, Id)>,
    /// For each input, the exact shape that the source file takes, with 1 for an open batch axis. See [`Signature`].
    pub source_shapes: Vec<Vec<usize>>,
    /// In place of these constants' values. See [`Self::convolve_in_float32`].
    pub(super) float32_filters: HashMap<Id, Filters<Vec<f32>>>,
    elements: usize,
    /// Elements of the constants that the file holds.
    stored: usize,
    /// The memory of computed constants and of lists of sources.
    computed_bytes: usize,
}

impl Model {
    /// An empty model that is held at the same time as `other`, so that the limit on memory is for both.
    pub fn beside(other: &Self) -> Self {
        Self { stored: other.stored, computed_bytes: other.computed_bytes, ..Self::default() }
    }

    /// A few bytes of a file can ask for any number of large constants.
    fn reserve(&mut self, bytes: usize) -> Result<()> {
        self.computed_bytes += bytes;
        if self.computed_bytes > limits::COMPUTED_BYTES + limits::COMPUTED_BYTES_PER_STORED_VALUE * self.stored {
            return Err(Error::too_large(
                format!(
                    "the constants and moves that the model computes take more than the limit of {} MB",
                    limits::COMPUTED_BYTES >> 20
                ),
                "use a smaller input size, or split the model",
            ));
        }
        Ok(())
    }

    /// Adds a node, or its value where all its inputs are constants.
    pub fn push(&mut self, name: &str, op: Op, inputs: &[Id], shape: &[usize], dtype: DataType) -> Result<Id> {
        let elements = limits::elements(shape)?;
        self.elements += elements;
        if self.elements > limits::TOTAL_ELEMENTS {
            let cause = format!("the model's tensors hold more than {} elements in all", limits::TOTAL_ELEMENTS);
            return Err(Error::too_large(cause, "use a smaller input size, or split the model"));
        }
        let variable: Vec<Id> = inputs.iter().copied().filter(|&id| self.constant(id).is_none()).collect();
        if let Op::Gather { sources, .. } = &op {
            self.reserve(size_of_val(&sources[..]))?;
        }
        if variable.is_empty() && !matches!(op, Op::Input | Op::Previous) {
            self.reserve(elements * size_of::<f64>())?;
        }
        let raw = match op {
            Op::Input => dtype.codes().is_none(),
            Op::Constant(_) => dtype.is_float(),
            Op::Quantize(_) => false,
            Op::Carry => self.nodes[inputs[0]].raw,
            _ if variable.is_empty() => inputs.iter().all(|&id| self.nodes[id].raw),
            _ => variable.iter().any(|&id| self.nodes[id].raw),
        };
        let mut node =
            Node { name: name.into(), op, inputs: inputs.to_vec(), shape: shape.to_vec(), dtype, raw, folded: None };
        if variable.is_empty() && !inputs.is_empty() {
            let operands: Vec<&Tensor> = inputs.iter().filter_map(|&id| self.constant(id)).collect();
            let value = match (&node.op, &self.nodes[inputs[0]]) {
                // Only the type changes.
                (Op::Reshape, same) if same.shape == shape => same.op.clone(),
                _ => Op::Constant(Arc::new(evaluate(&node, &operands, self.precision(&node)))),
            };
            node.folded = Some(Box::new((std::mem::replace(&mut node.op, value), std::mem::take(&mut node.inputs))));
        }
        require!(elements > 0 || matches!(node.op, Op::Constant(_)), "a tensor of shape {shape:?} is empty");
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    pub fn push_constant(&mut self, name: &str, tensor: Tensor, dtype: DataType) -> Result<Id> {
        let shape = tensor.shape.clone();
        self.push(name, Op::Constant(Arc::new(tensor)), &[], &shape, dtype)
    }

    /// Adds a constant whose values are in the file.
    pub fn push_stored(&mut self, name: &str, tensor: Tensor, dtype: DataType) -> Result<Id> {
        self.stored += tensor.values.len();
        self.push_constant(name, tensor, dtype)
    }

    pub fn constant(&self, id: Id) -> Option<&Tensor> {
        match &self.nodes[id].op {
            Op::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// Frees the values of the large constants that are not `needed`, such as weights as they were before a scale.
    pub fn forget_constants(&mut self, needed: impl Fn(Id) -> bool) {
        const LARGE: usize = 1 << 12;
        self.float32_filters.retain(|&id, _| needed(id));
        for (id, node) in self.nodes.iter_mut().enumerate() {
            if matches!(node.op, Op::Constant(_)) && node.elements() > LARGE && !needed(id) {
                node.op = Op::Constant(Arc::new(Tensor { shape: node.shape.clone(), values: Vec::new() }));
                node.folded = None;
            }
        }
    }

    /// Twice as fast in half the memory, and near enough for calibration. Afterwards the model only runs: it has lost the
    /// constants that this takes over, and those that nothing reads.
    pub fn convolve_in_float32(&mut self) {
        let (readers, inside) = (self.readers(), self.inside_loops());
        let converted = readers.par_iter().enumerate().filter_map(|(id, readers)| match readers[..] {
            [reader] if !inside[reader] => match self.nodes[reader].op {
                Op::Conv { groups, .. } => Some((id, Filters::in_float32(self.constant(id)?, groups))),
                _ => None,
            },
            _ => None,
        });
        let converted: HashMap<Id, _> = converted.collect();
        let is_output = self.output_flags();
        self.forget_constants(|id| is_output[id] || !readers[id].is_empty() && !converted.contains_key(&id));
        self.float32_filters = converted;
    }

    /// A convolution's slides and weights, if it runs in float32.
    pub(super) fn in_float32(&self, node: &Node) -> Option<([Slide; 2], &Filters<Vec<f32>>)> {
        let Op::Conv { slides, .. } = node.op else { return None };
        Some((slides, self.float32_filters.get(&node.inputs[1])?))
    }

    pub(super) fn precision(&self, node: &Node) -> Precision {
        let raw = match node.op {
            Op::Quantize(_) => self.nodes[node.inputs[0]].raw,
            _ => node.raw,
        };
        if raw { Precision::Single } else { Precision::Double }
    }

    /// For each node, the nodes that read it on the way to an output.
    pub fn readers(&self) -> Vec<Vec<Id>> {
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for id in self.live() {
            self.nodes[id].inputs.iter().for_each(|&input| readers[input].push(id));
        }
        readers
    }

    /// The operand of a node that squares it for sums alone, as a normalisation does that an exporter spelt out.
    pub fn summed_square_of(&self, id: Id, readers: &[Vec<Id>]) -> Option<Id> {
        let Node { op: Op::Binary(function), inputs, shape, .. } = &self.nodes[id] else { return None };
        let squares = match function {
            super::Binary::Mul => inputs[0] == inputs[1],
            super::Binary::Pow => self.constant(inputs[1]).and_then(Tensor::uniform) == Some(2.0),
            _ => false,
        };
        let sums = |&reader: &Id| matches!(self.nodes[reader].op, Op::Reduce(super::Reduction::Sum));
        let is_summed = !readers[id].is_empty() && readers[id].iter().all(sums);
        (squares && is_summed && *shape == self.nodes[inputs[0]].shape).then_some(inputs[0])
    }

    /// The inputs, and the outputs.
    pub fn signatures(&self) -> [Vec<Signature>; 2] {
        [&self.inputs, &self.outputs].map(|ports| ports.iter().map(|(signature, _)| signature.clone()).collect())
    }

    pub fn is_output(&self, id: Id) -> bool {
        self.outputs.iter().any(|(_, output)| *output == id)
    }

    /// [`Self::is_output`] for every node.
    pub fn output_flags(&self) -> Vec<bool> {
        let mut flags = vec![false; self.nodes.len()];
        self.outputs.iter().for_each(|(_, id)| flags[*id] = true);
        flags
    }

    /// The nodes that an output depends on, in order, without the constants.
    pub fn live(&self) -> Vec<Id> {
        let mut needed = self.output_flags();
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] {
                node.inputs.iter().for_each(|&input| needed[input] = true);
            }
        }
        (0..self.nodes.len()).filter(|&id| needed[id] && self.constant(id).is_none()).collect()
    }

    /// Multiply-accumulates per frame, zeros included.
    pub fn macs(&self) -> u64 {
        self.live().into_iter().map(|id| self.macs_of(&self.nodes[id])).sum()
    }

    /// Of a convolution, a dense layer, or the sum that ends a matrix product of two activations. Other nodes have none.
    pub fn macs_of(&self, node: &Node) -> u64 {
        let input = |index: usize| &self.nodes[node.inputs[index]];
        // One operator gave both nodes. An element-wise product that a pool happens to follow is no matrix product.
        let is_matrix_product = |products: &Node| {
            matches!(products.op, Op::Binary(super::Binary::Mul))
                && products.name == node.name
                && products.inputs[0] != products.inputs[1]
                && products.inputs.iter().all(|&id| self.constant(id).is_none())
        };
        match node.op {
            Op::Conv { .. } | Op::Dense => (node.elements() * input(1).shape[1..].iter().product::<usize>()) as u64,
            Op::Reduce(super::Reduction::Sum) if is_matrix_product(input(0)) => input(0).elements() as u64,
            _ => 0,
        }
    }
}
