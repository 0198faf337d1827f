//! Spells Softmax out for a systolic engine, so that the tensors inside get quantizers and fit its vector unit.

use super::network::reaches_output;
use crate::Result;
use crate::onnx::proto::{ModelProto, NodeProto};
use crate::onnx::write::{self, Setting, Writer};
use crate::onnx::{self, add_upgraded};
use std::borrow::Cow;

const OPSET: i64 = 13;
/// The scalar unit takes fewer elements than these with little delay, and exactly: before a layer, and before an output.
const LEAST_ELEMENTS: [usize; 2] = [256, 1024];

pub struct Spelled<'a> {
    pub model: Cow<'a, ModelProto>,
    /// What each Softmax read.
    pub scores: Vec<String>,
    /// The tensors that need two bytes: the sums' reciprocals, and the powers that an output is made of.
    pub wide: Vec<String>,
}

impl<'a> Spelled<'a> {
    pub fn none(model: &'a ModelProto) -> Self {
        Self { model: Cow::Borrowed(model), scores: Vec::new(), wide: Vec::new() }
    }
}

pub fn spell(source: &ModelProto) -> Result<Spelled<'_>> {
    let mut spelled = Spelled::none(source);
    let may_hold_one = |node: &NodeProto| node.op_type == "Softmax" || node.op_type.contains("Attention");
    if !source.graph.iter().flat_map(|graph| &graph.node).any(may_hold_one) {
        return Ok(spelled);
    }
    let (model, trace) = onnx::import_traced(source)?;
    let is_last = reaches_output(&model);
    let from = onnx::opset(source);
    let to = from.max(OPSET);
    let taken = trace.tensors.keys().chain(trace.nodes.iter().map(|(node, _)| &node.name));
    let mut writer = Writer::within(source, taken.cloned());
    for (node, _) in &trace.nodes {
        let ids: Vec<_> = node.input.iter().map(|name| trace.tensors.get(name).filter(|_| !name.is_empty())).collect();
        let axis = node.int("axis", if from < OPSET { 1 } else { -1 });
        let suits = |&&id: &&usize| {
            let own = &model.nodes[id];
            node.op_type == "Softmax"
                && (from >= OPSET || axis == -1 || axis + 1 == own.shape.len() as i64)
                && own.dtype == crate::ir::tensor::DataType::F32
                && model.constant(id).is_none()
                && own.elements() >= LEAST_ELEMENTS[usize::from(is_last[id])]
        };
        let Some(&id) = ids.first().copied().flatten().filter(suits) else {
            let inputs: Vec<_> = ids.iter().map(|&id| Some(&model.nodes[*id?])).collect();
            add_upgraded(&mut writer, NodeProto::clone(node), &inputs, from, to);
            continue;
        };
        let (scores, name) = (&node.input[0], onnx::node_name(node));
        let (zero, one, axes) = (writer.scalar(0.0), writer.scalar(1.0), writer.list(&[axis]));
        let mut add = |operator: &str, inputs: &[&str], settings: &[(&str, Setting)]| {
            let own = writer.fresh(&format!("{name}/{operator}"));
            add_upgraded(&mut writer, write::node(&own, operator, inputs, settings), &[], OPSET, to);
            own
        };
        let largest = add("ReduceMax", &[scores], &[("axes", Setting::Ints(vec![axis]))]);
        let shifted = add("Sub", &[scores, &largest], &[]);
        // This Min and the Max below change no value: they tell range analysis what it cannot see.
        let shifted = add("Min", &[&shifted, &zero], &[]);
        let powers = add("Exp", &[&shifted], &[]);
        let total = add("ReduceSum", &[&powers, &axes], &[]);
        let total = add("Max", &[&total, &one], &[]);
        let reciprocal = add("Div", &[&one, &total], &[]);
        writer
            .add(NodeProto { output: node.output.clone(), ..write::node(&name, "Mul", &[&powers, &reciprocal], &[]) });
        spelled.scores.push(scores.clone());
        spelled.wide.extend([reciprocal].into_iter().chain(is_last[id].then_some(powers)));
    }
    if !spelled.scores.is_empty() {
        spelled.model = Cow::Owned(writer.finish_within(source, to));
    }
    Ok(spelled)
}
