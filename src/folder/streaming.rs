//! The folder of a streaming design or an update unit.

use super::{
    CONFIG, DESIGN, FLOAT, Files, REFERENCE, REPORT, RTL, SOURCE, TESTBENCH, below, damaged, json, kind, read_json,
    replace,
};
use crate::compile::Compiled;
use crate::report::{self, Compression, Report};
use crate::{engines, stimulus};
use hwgen_compiler::design::Design;
use hwgen_compiler::energy::{Costs, of_streaming};
use hwgen_compiler::integer::Graph;
use hwgen_compiler::model::{Model, Signature};
use hwgen_compiler::onnx::proto::{Message, ModelProto};
use hwgen_compiler::{Error, Result, onnx};
use serde::Deserialize;
use std::path::{Path, PathBuf};

const TESTBENCH_FRAMES: usize = 2;

/// What `report.json` promises.
#[derive(Deserialize)]
pub struct Promise {
    pub latency_cycles: u64,
    pub interval_cycles: u64,
    pub compression: Option<Loss>,
}

/// What quantizing a float model cost.
#[derive(Deserialize)]
pub struct Loss {
    pub error: f64,
}

pub struct Folder {
    path: PathBuf,
    pub promise: Promise,
    pub design: Design,
}

/// What a design was compiled from.
pub struct Contents<'a> {
    /// The quantized model, and the float one if hwgen made it from one.
    pub model: &'a ModelProto,
    pub float: Option<&'a ModelProto>,
    pub config: String,
    pub compression: Option<Compression>,
    pub costs: Costs,
}

/// An update unit has no `contents`.
pub fn write(path: &Path, compiled: &Compiled, contents: Option<Contents>) -> Result<Report> {
    let Compiled { graph, design } = compiled;
    let (rtl, timing) = rayon::join(|| hwgen_hw::emit(design), || hwgen_sim::timing::run(design, TESTBENCH_FRAMES));
    let (rtl, timing) = (rtl?, timing?);
    let mut frames = engines::encode(design, &stimulus::seeded(&design.host, TESTBENCH_FRAMES, 0));
    let outputs = engines::reference(design, graph, &frames);
    if outputs != engines::cycle(design, &frames) {
        return Err(Error::internal("the design does not compute what the reference does"));
    }
    frames.iter_mut().zip(outputs).for_each(|(ports, outputs)| ports.extend(outputs));
    let testbench = hwgen_testbenches::self_checking(design, &frames, &timing.frame_done)?;

    let energy = contents.as_ref().map(|contents| contents.costs.energy(of_streaming(design)));
    let (mut files, mut compressed): (Files, _) = (below(TESTBENCH, testbench), None);
    if let Some(Contents { model, float, config, compression, .. }) = contents {
        files.extend([
            (REFERENCE.into(), json(graph)?),
            (SOURCE.into(), model.encode_to_vec()),
            (CONFIG.into(), config.into_bytes()),
        ]);
        files.extend(float.map(|float| (FLOAT.into(), float.encode_to_vec())));
        compressed = compression;
    }
    let report = Report { energy, ..report::report(compiled, timing.frame_done[0], compressed) };
    replace(path, &report, design, rtl, files)?;
    Ok(report)
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        kind(path)?;
        let design: Design = read_json(&path.join(DESIGN))?;
        design.verify().map_err(|fault| damaged(&path.join(DESIGN), fault))?;
        Ok(Self { path: path.into(), promise: read_json(&path.join(REPORT))?, design })
    }

    pub fn rtl(&self) -> PathBuf {
        self.path.join(RTL)
    }

    pub fn graph(&self) -> Result<Graph> {
        if self.design.unit().is_some() {
            return Ok(Graph::default());
        }
        let path = self.path.join(REFERENCE);
        let graph: Graph = read_json(&path)?;
        graph.verify().map_err(|fault| damaged(&path, fault))?;
        let sizes = |ids: &[usize]| ids.iter().map(|&id| graph.nodes[id].elements).collect::<Vec<_>>();
        let ports = [self.design.input_ports(), self.design.output_ports()]
            .map(|ports| ports.iter().map(|port| port.layout.elements).collect::<Vec<_>>());
        let known = self.design.stages.iter().filter_map(|stage| stage.node).all(|node| node < graph.nodes.len());
        if known && ports == [sizes(&graph.inputs), sizes(&graph.outputs)] {
            Ok(graph)
        } else {
            Err(damaged(&path, "it belongs to another design"))
        }
    }

    pub fn model(&self) -> Result<Model> {
        self.import(SOURCE)
    }

    /// The model before hwgen quantized it, if it did.
    pub fn float_model(&self) -> Result<Option<Model>> {
        self.promise.compression.as_ref().map(|_| self.import(FLOAT)).transpose()
    }

    fn import(&self, name: &str) -> Result<Model> {
        let (path, host) = (self.path.join(name), &self.design.host);
        let model = onnx::import(&onnx::read(&path)?).map_err(|error| damaged(&path, error.cause))?;
        let fits = |own: &[(Signature, usize)], wanted: &[Signature]| {
            own.iter()
                .map(|(own, _)| (&own.name, &own.shape))
                .eq(wanted.iter().map(|wanted| (&wanted.name, &wanted.shape)))
        };
        let same = fits(&model.inputs, &host.inputs) && fits(&model.outputs, &host.outputs());
        if same { Ok(model) } else { Err(damaged(&path, "it belongs to another design")) }
    }
}
