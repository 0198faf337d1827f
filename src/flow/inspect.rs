//! What a model holds, and whether it can be built.

use super::source::Source;
use super::systolic;
use super::trial::{quantize_on_trial, with_advice};
use crate::format::config::Config;
use crate::progress::with_spinner;
use hwgen_compiler::cut::Cut;
use hwgen_compiler::ir::integer::{self, Graph, Reduce, Window};
use hwgen_compiler::ir::model::{Model, Op, Signature};
use hwgen_compiler::ir::tensor::DataType;
use hwgen_compiler::onnx::{self, proto::ModelProto};
use hwgen_compiler::streaming::design::Image;
use hwgen_compiler::streaming::plan::{Network, plan};
use hwgen_compiler::systolic::{Lowered, wants_a_wide_engine};
use hwgen_compiler::{Code, Context, Error, Result, lower};
use itertools::Itertools;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

/// Its keys are those of `inspect --json`.
#[derive(Default, Serialize)]
pub struct Inspection {
    pub opset: i64,
    pub operators: BTreeMap<String, usize>,
    pub unsupported: Vec<String>,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub layers: Vec<Layer>,
    pub needs_calibration: bool,
    pub builds: Vec<Verdict>,
    /// Why no architecture takes it.
    #[serde(skip)]
    pub refusal: Option<Error>,
}

#[derive(Serialize)]
pub struct Tensor {
    pub name: String,
    pub dtype: String,
    pub shape: Vec<usize>,
}

#[derive(Serialize)]
pub struct Layer {
    pub name: String,
    pub kind: &'static str,
    pub output_shape: Vec<usize>,
    pub weights: u64,
    pub zeros: u64,
    pub macs: u64,
    /// `None` for floats.
    pub weight_bits: Option<u32>,
    pub input_bits: Option<u32>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub kind: &'static str,
    /// Why it cannot be built.
    pub refusal: Option<String>,
}

pub fn inspect(model: &Path, cut: &Cut) -> Result<Inspection> {
    let source = Source::read(model, cut).map_err(|error| with_advice(error, model, cut))?.model;
    let nodes = || source.graph.iter().flat_map(|graph| &graph.node);
    let mut findings = Inspection {
        opset: onnx::opset(&source),
        operators: nodes().map(|node| node.op_type.clone()).counts().into_iter().collect(),
        unsupported: (source.graph.iter().map(|graph| &graph.node).chain(source.functions.iter().map(|own| &own.node)))
            .flat_map(|nodes| onnx::nested_nodes(nodes))
            .filter(|node| !onnx::is_supported(node) && source.function(node).is_none())
            .map(|node| node.op_type.clone())
            .sorted()
            .dedup()
            .collect(),
        ..Inspection::default()
    };
    let verdict = with_spinner("Trying the model", || findings.try_to_build(&source));
    findings.refusal = verdict.within(|| model.display()).err().map(|error| with_advice(error, model, cut));
    Ok(findings)
}

fn tensor(Signature { name, dtype, shape }: Signature) -> Tensor {
    let dtype = match dtype {
        DataType::Float { bits } => format!("float{bits}"),
        DataType::Integer { bits, signed } => format!("{}int{bits}", if signed { "" } else { "u" }),
        DataType::Bool => "bool".into(),
    };
    Tensor { name, dtype, shape }
}

fn layers(model: &Model, graph: Option<&Graph>) -> Vec<Layer> {
    let layer = |id: usize| {
        let node = &model.nodes[id];
        let kind = match node.op {
            Op::Conv { .. } => "convolution",
            Op::Dense => "dense",
            _ if model.macs_of(node) > 0 => "product",
            _ => return None,
        };
        let weights = node.inputs.get(1).and_then(|&id| model.constant(id)).map_or(&[][..], |weights| &weights.values);
        let widths = graph.and_then(|graph| {
            graph.nodes.iter().filter(|own| own.name == node.name).find_map(|own| {
                let integer::Op::Window(Window { reduce: Reduce::Dot(codes), .. }) = &own.op else { return None };
                Some((Image::bits(None, codes), graph.nodes[own.inputs[0]].range.bits()))
            })
        });
        Some(Layer {
            name: node.name.clone(),
            kind,
            output_shape: node.shape.strip_prefix(&[1]).unwrap_or(&node.shape).into(),
            weights: weights.len() as u64,
            zeros: weights.iter().filter(|&&weight| weight == 0.0).count() as u64,
            macs: model.macs_of(node),
            weight_bits: widths.map(|widths| widths.0),
            input_bits: widths.map(|widths| widths.1),
        })
    };
    model.live().into_iter().filter_map(layer).collect()
}

impl Inspection {
    /// Fails if no architecture takes the model.
    fn try_to_build(&mut self, source: &ModelProto) -> Result<()> {
        let model = onnx::import(source)?;
        let goal = Config::default().goal()?;
        let lowered = lower::lower(&model);
        let [inputs, outputs] = model.signatures();
        self.layers = layers(&model, lowered.as_ref().ok().map(|(graph, _)| graph));
        self.needs_calibration = lowered.as_ref().is_err_and(|error| error.code == Code::NotQuantized);
        let macs = model.macs();
        drop(model);
        let lowered = if self.needs_calibration { quantize_on_trial(source, &inputs) } else { lowered };
        [self.inputs, self.outputs] = [inputs, outputs].map(|ports| ports.into_iter().map(tensor).collect());
        let (graph, host) = lowered?;

        let streaming = || {
            let network = Network {
                name: "inspected",
                graph: &graph,
                host: &host,
                macs,
                pins: &BTreeMap::new(),
                capacities: None,
                counts_products: true,
                cycles_are_of_stages: false,
                suggests_parts: false,
            };
            plan(&network, goal, &|_, _| Ok(())).map(drop)
        };
        let systolic = || {
            let options = systolic::Options { wide: wants_a_wide_engine(&graph), ..Default::default() };
            let engine = options.engine(goal)?;
            Lowered::new(&graph, &host, macs, &engine)?.schedule(options.bus(&engine)?, Default::default()).map(drop)
        };
        let (streaming, systolic) = rayon::join(streaming, systolic);
        let verdict = |kind, outcome: &Result<()>| Verdict {
            kind,
            refusal: outcome.as_ref().err().map(|error| error.cause.clone()),
        };
        self.builds = vec![verdict("streaming", &streaming), verdict("systolic", &systolic)];
        streaming.or_else(|error| systolic.map_err(|_| error))
    }
}
