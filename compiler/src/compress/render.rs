//! Puts a network's weights back, with its quantizers: as QDQ where ONNX has the types, and otherwise as QONNX.

use super::activations::Grid;
use super::network::{Layer, Network};
use super::points::Point;
use super::request::Engine;
use super::weights::Steps;
use crate::ir::model::matrix::transpose;
use crate::onnx::proto::{Dimension, ModelProto, NodeProto, Shape, TensorType, types};
use crate::onnx::write::{Setting, Writer};
use crate::onnx::{add_upgraded, compute_in_float32, opset, type_code};
use std::collections::HashMap;

const QUANT: &str = "qonnx.custom_op.general:Quant";
/// The most by which a divisor's largest value exceeds its least on a systolic engine. Its reciprocal then has three bytes.
const DIVISOR_SPAN: f64 = 4000.0;

/// For each layer and each point, how it is quantized. `None` leaves it as floats.
pub struct Settings<'a> {
    pub weights: Vec<Option<&'a Steps>>,
    pub points: Vec<Option<Grid>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Export,
    /// Weights are stored as the floats that their codes stand for, which takes half the memory to import.
    Trial,
}

struct Renderer {
    writer: Writer,
    standard: bool,
    purpose: Purpose,
    engine: Engine,
}

pub struct Rendered {
    pub model: ModelProto,
    /// For each point, the tensor that its quantizer reads.
    pub points: Vec<String>,
}

/// A point's tensor, as the nodes after its quantizer read it.
struct Quantized {
    /// With the point's offsets and gains, which the layers make up for.
    for_layers: String,
    for_others: String,
}

pub fn render(network: &Network, settings: &Settings, purpose: Purpose) -> Rendered {
    // ONNX has 4-bit types too, but onnxruntime cannot load them as activations unless its optimisations are off.
    let standard = settings.points.iter().flatten().all(|grid| [8, 16].contains(&grid.bits));
    let all_bytes = settings.points.iter().flatten().all(|grid| grid.bits == 8)
        && settings.weights.iter().flatten().all(|codes| codes.bits <= 8);
    let from = opset(network.source);
    let least = if standard && !all_bytes { 21 } else { 13 };
    let taken = network.tensors.keys().chain(network.nodes.iter().map(|node| &node.name));
    let mut renderer =
        Renderer { writer: Writer::within(network.source, taken.cloned()), standard, purpose, engine: network.engine };

    let points: HashMap<&String, usize> = network.points.iter().map(|point| &point.name).zip(0..).collect();
    let mut before_quantizers: Vec<String> = network.points.iter().map(|point| point.name.clone()).collect();
    let layers: HashMap<&String, _> =
        network.layers.iter().zip(&settings.weights).map(|(layer, codes)| (&layer.name, (layer, codes))).collect();
    let mut quantized: HashMap<usize, Quantized> = HashMap::new();
    for node in &network.nodes {
        let inputs: Vec<_> = node.input.iter().map(|name| network.tensor(name)).collect();
        let layer = layers.get(&node.name);
        let result = node.output.first().and_then(|name| network.tensors.get(name).copied());
        let mut node = node.clone();
        for (place, input) in node.input.iter_mut().enumerate() {
            let bound = network.mask_bounds.get(input).copied();
            let is_served = |index: &&usize| result.is_none_or(|id| network.points[**index].serves(id));
            let Some(&index) = points.get(input).filter(is_served) else {
                if matches!(node.op_type.as_str(), "Add" | "Softmax" | "Sub" | "Sum" | "Where") {
                    *input = renderer.bounded(input, bound);
                }
                continue;
            };
            let forms = quantized.entry(index).or_insert_with(|| {
                let (before, forms) = renderer.point(&network.points[index], bound, settings.points[index]);
                before_quantizers[index] = before;
                forms
            });
            input.clone_from(if layer.is_some() { &forms.for_layers } else { &forms.for_others });
            if node.op_type == "Div" && place == 1 {
                *input = renderer.divisor(input, &network.points[index], settings.points[index]);
            }
        }
        match layer {
            Some((layer, codes)) => renderer.layer(node, layer, **codes),
            None => add_upgraded(&mut renderer.writer, node, &inputs, from, from.max(least)),
        }
    }
    let mut model = renderer.writer.finish_within(network.source, from.max(least));
    let [inputs, outputs] = network.model.signatures();
    declare_as_tensors(&mut model, network);
    compute_in_float32(&mut model, &inputs, &outputs);
    if !standard && network.framing.has_batch_axis {
        fix_open_batch(&mut model, network);
    }
    Rendered { model, points: before_quantizers }
}

/// The scores that a ZipMap gave as a sequence of maps are a tensor now.
fn declare_as_tensors(model: &mut ModelProto, network: &Network) {
    for port in model.graph.iter_mut().flat_map(|graph| &mut graph.output) {
        let kind = port.kind.as_mut().filter(|kind| kind.sequence.is_some());
        let (Some(kind), Some(tensor)) = (kind, network.tensor(&port.name)) else { continue };
        let size = |(axis, &size): (usize, &usize)| Dimension { value: (axis > 0).then_some(size as i64), param: None };
        let shape = Some(Shape { dim: tensor.shape.iter().enumerate().map(size).collect() });
        kind.sequence = None;
        kind.tensor = Some(TensorType { elem_type: type_code(tensor.dtype), shape });
    }
}

/// qonnx runs only models of fixed size.
fn fix_open_batch(model: &mut ModelProto, network: &Network) {
    for port in model.graph.iter_mut().flat_map(|graph| graph.input.iter_mut().chain(&mut graph.output)) {
        let size = network.tensor(&port.name).and_then(|tensor| tensor.shape.first()).map_or(1, |&size| size);
        let size = size * network.framing.fixed_batch.unwrap_or(1);
        let first = port.kind.as_mut().and_then(|kind| kind.tensor.as_mut()?.shape.as_mut()?.dim.first_mut());
        if let Some(first) = first.filter(|first| first.value.is_none_or(|size| size < 1)) {
            *first = Dimension { value: Some(size as i64), param: None };
        }
    }
}

impl Renderer {
    fn bounded(&mut self, tensor: &str, bound: Option<f64>) -> String {
        let Some(bound) = bound else { return tensor.into() };
        let limit = self.writer.scalar(bound);
        self.writer.node(if bound < 0.0 { "Max" } else { "Min" }, &[tensor, &limit], &[])
    }

    /// A divisor that was never negative must not be rounded to zero.
    fn divisor(&mut self, tensor: &str, point: &Point, grid: Option<Grid>) -> String {
        let Some(grid) = grid.filter(|grid| grid.zero == 0.0 && point.dtype.is_float()) else { return tensor.into() };
        let least_gain = point.gains.iter().flat_map(|gains| &gains.values).copied().fold(1.0, f64::min);
        let least =
            if self.engine == Engine::SystolicWithTables { f64::from(1 << grid.bits) / DIVISOR_SPAN } else { 0.0 };
        let floor = self.writer.scalar(grid.step * least_gain * least.max(0.5));
        self.writer.node("Max", &[tensor, &floor], &[])
    }

    /// Returns the tensor that the quantizer reads, too.
    fn point(&mut self, point: &Point, bound: Option<f64>, grid: Option<Grid>) -> (String, Quantized) {
        let bounds = point.curve.iter().flat_map(|curve| curve.bounds).chain([bound]);
        let mut before = bounds.fold(point.name.clone(), |tensor, bound| self.bounded(&tensor, bound));
        if let Some(offsets) = &point.offsets {
            let offsets = self.writer.constant(types::FLOAT, &offsets.shape, &offsets.values);
            before = self.writer.node("Sub", &[&before, &offsets], &[]);
        }
        if let Some(gains) = &point.gains {
            let inverses: Vec<f64> = gains.values.iter().map(|gain| 1.0 / gain).collect();
            let inverses = self.writer.constant(types::FLOAT, &gains.shape, &inverses);
            before = self.writer.node("Mul", &[&before, &inverses], &[]);
        }
        let for_layers = match grid {
            None => before.clone(),
            Some(grid) if point.dtype.is_float() => self.activation(&before, grid),
            Some(grid) => {
                let real = self.cast(&before, types::FLOAT);
                let whole = self.activation(&real, grid);
                self.cast(&whole, type_code(point.dtype))
            }
        };
        let mut for_others = for_layers.clone();
        for (operator, constant) in [("Mul", &point.gains), ("Add", &point.offsets)] {
            let Some(constant) = constant else { continue };
            let constant = self.writer.constant(types::FLOAT, &constant.shape, &constant.values);
            for_others = self.writer.node(operator, &[&for_others, &constant], &[]);
        }
        (before, Quantized { for_layers, for_others })
    }

    fn cast(&mut self, tensor: &str, code: i32) -> String {
        self.writer.node("Cast", &[tensor], &[("to", Setting::Int(code.into()))])
    }

    fn activation(&mut self, tensor: &str, grid: Grid) -> String {
        let scale = self.writer.scalar(grid.step);
        if !self.standard {
            let [zero, bits] = [grid.zero, grid.bits.into()].map(|value| self.writer.scalar(value));
            return self.writer.node(QUANT, &[tensor, &scale, &zero, &bits], &quant_settings(false));
        }
        let kind = if grid.bits == 8 { types::UINT8 } else { types::UINT16 };
        let zero = self.writer.constant(kind, &[], &[grid.zero]);
        let codes = self.writer.node("QuantizeLinear", &[tensor, &scale, &zero], &[]);
        self.writer.node("DequantizeLinear", &[&codes, &scale, &zero], &[])
    }

    fn layer(&mut self, mut node: NodeProto, layer: &Layer, codes: Option<&Steps>) {
        // MatMul takes its filters as columns.
        let by_column = node.op_type == "MatMul" && !layer.weights_first;
        let filters = layer.bias.len();
        let shape: Vec<usize> = if by_column { vec![layer.length(), filters] } else { layer.shape.clone() };
        let mut store = |kind, values: &[f64]| match by_column {
            true => self.writer.constant(kind, &shape, &transpose(values, layer.length())),
            false => self.writer.constant(kind, &shape, values),
        };
        let weights = match codes {
            None => store(types::FLOAT, &layer.weights),
            Some(codes) if self.purpose == Purpose::Trial => store(types::FLOAT, &codes.real(layer)),
            Some(codes) if self.standard => {
                let kind = if codes.bits <= 8 { types::INT8 } else { types::INT16 };
                let stored = store(kind, &codes.codes(layer));
                let steps = self.writer.constant(types::FLOAT, &[filters], &codes.steps);
                let zeros = self.writer.constant(kind, &[filters], &vec![0.0; filters]);
                self.writer.node(
                    "DequantizeLinear",
                    &[&stored, &steps, &zeros],
                    &[("axis", Setting::Int(by_column.into()))],
                )
            }
            Some(codes) => {
                let stored = store(types::FLOAT, &codes.real(layer));
                let along: Vec<usize> =
                    (0..shape.len()).map(|axis| if axis == usize::from(by_column) { filters } else { 1 }).collect();
                let steps = self.writer.constant(types::FLOAT, &along, &codes.steps);
                let [zero, bits] = [0.0, codes.bits.into()].map(|value| self.writer.scalar(value));
                self.writer.node(QUANT, &[&stored, &steps, &zero, &bits], &quant_settings(true))
            }
        };
        // As the layer's own input, the bias would be rounded to int32 by onnxruntime, and overflow at 16 bits.
        let along: Vec<usize> = [filters].into_iter().chain(std::iter::repeat_n(1, layer.axes_after_filters)).collect();
        let bias = self.writer.constant(types::FLOAT, &along, codes.map_or(&layer.bias, |codes| &codes.bias));
        let product = self.writer.fresh("product");
        let name = self.writer.fresh(&format!("{}_bias", layer.name));
        let output = std::mem::replace(&mut node.output, vec![product.clone()]);
        node.input.insert(usize::from(!layer.weights_first), weights);
        self.writer.add(node);
        self.writer.add(NodeProto {
            input: vec![product, bias],
            output,
            name,
            op_type: "Add".into(),
            ..NodeProto::default()
        });
    }
}

fn quant_settings(signed: bool) -> [(&'static str, Setting); 3] {
    [("signed", Setting::Int(signed.into())), ("narrow", Setting::Int(0)), ("rounding_mode", Setting::Text("ROUND"))]
}
