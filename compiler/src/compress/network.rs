//! A model with its weights taken out, so that they can be changed and put back.

use super::points::{self, Point};
use super::request::Engine;
use crate::ir::index_map::FILL;
use crate::ir::model::matrix::transpose;
use crate::ir::model::{Id, Model, Node, Op};
use crate::ir::tensor::{Tensor, with_rank};
use crate::onnx::proto::{ModelProto, NodeProto};
use crate::onnx::write::{Setting, attribute};
use crate::onnx::{self, Framing, Trace};
use crate::{Context, Error, Result, lower, require};
use std::collections::{HashMap, HashSet};

pub struct Network<'a> {
    pub source: &'a ModelProto,
    /// The source, imported.
    pub model: Model,
    pub framing: Framing,
    pub engine: Engine,
    /// What the outputs need, in order and uniquely named, without the nodes that were folded into layers.
    pub nodes: Vec<NodeProto>,
    /// The node of `model` for each name.
    pub tensors: HashMap<String, Id>,
    pub layers: Vec<Layer>,
    pub points: Vec<Point>,
    /// For each tensor that carries an attention mask: its floor if that is negative, and otherwise its ceiling.
    pub mask_bounds: HashMap<String, f64>,
}

/// A Conv, Gemm or MatMul with constant weights.
#[derive(Clone)]
pub struct Layer {
    pub name: String,
    pub input: String,
    pub output: String,
    /// The weights are the left factor, so that the filters are the rows of the result.
    pub weights_first: bool,
    /// The axis of the result that counts filters, as the number of axes after it.
    pub axes_after_filters: usize,
    /// The axis of the input along which each filter reads, if that is its channels or its last axis.
    pub channel_axis: Option<usize>,
    /// Of the weights, filters first.
    pub shape: Vec<usize>,
    pub groups: usize,
    /// It reads zeros beyond its input.
    pub pads: bool,
    pub weights: Vec<f64>,
    pub bias: Vec<f64>,
    /// The quantizer that its input has passed.
    pub point: Option<usize>,
    /// Its channels reach an output through no other layer.
    pub is_last: bool,
}

impl Layer {
    /// Weights in each filter.
    pub fn length(&self) -> usize {
        self.weights.len() / self.bias.len()
    }
}

impl<'a> Network<'a> {
    /// `rounds_squares` is asked about each tensor of squares that are only summed.
    pub fn of(source: &'a ModelProto, rounds_squares: &dyn Fn(&str) -> bool, engine: Engine) -> Result<Self> {
        let (model, trace) = onnx::import_traced(source)?;
        let mut nodes = Vec::new();
        let mut layers = Vec::new();
        let mut folded = HashSet::new();
        let mut names = HashSet::new();
        let mut repeats: HashMap<String, usize> = HashMap::new();
        let mut readers: HashMap<&String, Vec<usize>> = HashMap::new();
        for (index, (node, _)) in trace.nodes.iter().enumerate() {
            node.input.iter().for_each(|name| readers.entry(name).or_default().push(index));
        }
        let (points, grids) = points::find(&model, &trace, rounds_squares, engine);
        let is_output = model.output_flags();
        let reaches_output = reaches_output(&model);
        for (index, (node, made)) in trace.nodes.iter().enumerate() {
            if folded.contains(&index) {
                continue;
            }
            let wanted = onnx::node_name(node);
            let first = *repeats.entry(wanted.clone()).and_modify(|count| *count += 1).or_insert(1);
            let name = (first..)
                .map(|count| if count == 1 { wanted.clone() } else { format!("{wanted}#{count}") })
                .find(|name| names.insert(name.clone()));
            let mut node = NodeProto { name: name.unwrap_or(wanted), ..NodeProto::clone(node) };
            if let Some(mut layer) = layer(&model, &trace, &node) {
                while let Some(&[next]) =
                    readers.get(&layer.output).map(Vec::as_slice).filter(|_| !is_output[trace.tensors[&layer.output]])
                {
                    if fold(&model, &trace, &mut layer, &trace.nodes[next].0).is_none() {
                        break;
                    }
                    folded.insert(next);
                }
                finite(&layer).in_node(&layer.name)?;
                layer.point = grids[trace.tensors[&layer.input]];
                layer.pads = made.clone().any(|id| pads(&model.nodes[id].op));
                layer.is_last = made.clone().any(|id| reaches_output[id]);
                node.output = vec![layer.output.clone()];
                node.input = vec![layer.input.clone()];
                if node.op_type == "Gemm" {
                    let of_input = if layer.weights_first { "transB" } else { "transA" };
                    node.attribute.retain(|attribute| attribute.name == of_input);
                    node.attribute.extend((!layer.weights_first).then(|| attribute("transB", &Setting::Int(1))));
                }
                layers.push(layer);
            } else if made.clone().any(|id| has_float_weights(&model, id)) {
                let cause = format!("node {:?}: hwgen cannot quantize a layer of this form", node.name);
                return Err(Error::unsupported(
                    cause,
                    "give it its weights as a matrix or a kernel, and a bias with one constant for each filter",
                )
                .about(&node.name));
            }
            nodes.push(node);
        }
        Ok(Self {
            source,
            model,
            framing: trace.framing,
            engine,
            nodes,
            tensors: trace.tensors,
            layers,
            points,
            mask_bounds: HashMap::new(),
        })
    }

    pub fn tensor(&self, name: &str) -> Option<&Node> {
        Some(&self.model.nodes[*self.tensors.get(name)?])
    }

    /// For one frame.
    pub fn point_shape(&self, point: usize) -> &[usize] {
        &self.model.nodes[self.points[point].id].shape
    }
}

fn has_float_weights(model: &Model, id: usize) -> bool {
    let weights = matches!(model.nodes[id].op, Op::Conv { .. } | Op::Dense)
        .then(|| model.constant(model.nodes[id].inputs[1]))
        .flatten();
    weights.is_some_and(|weights| {
        lower::recover_weights(&weights.values, weights.values.len() / weights.shape[0]).is_none()
    })
}

fn pads(op: &Op) -> bool {
    match op {
        Op::Conv { slides, .. } => slides.iter().any(|slide| slide.padded()),
        Op::Gather { sources, .. } => sources.contains(&FILL),
        _ => false,
    }
}

fn finite(layer: &Layer) -> Result<()> {
    require!(
        layer.weights.iter().chain(&layer.bias).all(|value| value.abs() <= f64::from(f32::MAX)),
        "its weights hold NaN or infinity"
    );
    Ok(())
}

/// Whether an output follows each node with no layer between.
pub fn reaches_output(model: &Model) -> Vec<bool> {
    let mut reaches = model.output_flags();
    for (id, node) in model.nodes.iter().enumerate().rev() {
        if reaches[id] && !matches!(node.op, Op::Conv { .. } | Op::Dense) {
            node.inputs.iter().for_each(|&input| reaches[input] = true);
        }
    }
    reaches
}

fn constant<'a>(model: &'a Model, trace: &Trace, node: &NodeProto, index: usize) -> Option<&'a Tensor> {
    model.constant(*trace.tensors.get(node.input.get(index)?)?)
}

/// One value for each of so many channels along an axis of a result of this rank, if the constant varies no further.
fn per_channel(constant: &Tensor, rank: usize, axis: usize, channels: usize) -> Option<Vec<f64>> {
    let shape = with_rank(&constant.shape, rank);
    let fits = shape.len() == rank
        && (constant.values.len() == 1 || constant.values.len() == channels && shape[axis] == channels);
    fits.then(|| constant.values.iter().copied().cycle().take(channels).collect())
}

fn layer(model: &Model, trace: &Trace, node: &NodeProto) -> Option<Layer> {
    let weights_first = constant(model, trace, node, 0).is_some();
    let stored = constant(model, trace, node, usize::from(!weights_first))?;
    let input = node.input.get(usize::from(weights_first))?;
    let operand = &model.nodes[*trace.tensors.get(input)?];
    let rank = model.nodes[*trace.tensors.get(node.output.first()?)?].shape.len();
    if matches!(operand.op, Op::Constant(_)) || !operand.dtype.is_float() {
        return None;
    }
    let is_transposed = |flag: &str| node.int(flag, 0) != 0;
    let filters_first = if weights_first { !is_transposed("transA") } else { is_transposed("transB") };
    let (shape, mut weights) = match (node.op_type.as_str(), &stored.shape[..]) {
        ("Conv", shape) => (shape.to_vec(), stored.values.clone()),
        ("Gemm" | "MatMul", &[filters, depth]) if filters_first => (vec![filters, depth], stored.values.clone()),
        ("Gemm" | "MatMul", &[depth, filters]) => (vec![filters, depth], transpose(&stored.values, filters)),
        _ => return None,
    };
    let (axes_after_filters, channel_axis) = match node.op_type.as_str() {
        "Conv" => (rank - 2, Some(1)),
        _ if weights_first => (usize::from(rank > 1), None),
        _ => (0, (!is_transposed("transA")).then(|| operand.shape.len() - 1)),
    };
    let [alpha, beta] = ["alpha", "beta"].map(|name| if node.op_type == "Gemm" { node.float(name, 1.0) } else { 1.0 });
    weights.iter_mut().for_each(|weight| *weight *= alpha);
    let bias = match node.input.get(2).filter(|name| !name.is_empty() && node.op_type != "MatMul") {
        Some(_) => per_channel(constant(model, trace, node, 2)?, 2, usize::from(!weights_first), shape[0])?
            .into_iter()
            .map(|bias| bias * beta)
            .collect(),
        None => vec![0.0; shape[0]],
    };
    let groups = if node.op_type == "Conv" { node.int("group", 1) as usize } else { 1 };
    Some(Layer {
        name: node.name.clone(),
        input: input.clone(),
        output: node.output[0].clone(),
        weights_first,
        axes_after_filters,
        channel_axis,
        shape,
        groups,
        pads: false,
        weights,
        bias,
        point: None,
        is_last: false,
    })
}

/// Takes a BatchNormalization, or the Add of a bias, into the layer that it alone reads.
fn fold(model: &Model, trace: &Trace, layer: &mut Layer, next: &NodeProto) -> Option<()> {
    let rank = model.nodes[trace.tensors[&layer.output]].shape.len();
    let filters = layer.bias.len();
    let length = layer.length();
    let axis = rank - 1 - layer.axes_after_filters;
    match next.op_type.as_str() {
        "Add" if next.input.len() == 2 && next.attribute("axis").is_none() => {
            let addend = per_channel(
                constant(model, trace, next, usize::from(next.input[0] == layer.output))?,
                rank,
                axis,
                filters,
            )?;
            layer.bias.iter_mut().zip(addend).for_each(|(bias, addend)| *bias += addend);
        }
        "BatchNormalization" if axis == 1 => {
            let [gamma, beta, mean, variance] =
                [1, 2, 3, 4].map(|index| per_channel(constant(model, trace, next, index)?, 1, 0, filters));
            let gamma = gamma?;
            let beta = beta?;
            let mean = mean?;
            let variance = variance?;
            for (filter, weights) in layer.weights.chunks_mut(length).enumerate() {
                let gain = gamma[filter] / (variance[filter] + next.float("epsilon", 1e-5)).sqrt();
                weights.iter_mut().for_each(|weight| *weight *= gain);
                layer.bias[filter] = (layer.bias[filter] - mean[filter]) * gain + beta[filter];
            }
        }
        _ => return None,
    }
    layer.output = next.output[0].clone();
    Some(())
}
