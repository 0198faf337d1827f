//! The folder of a streaming design or an update unit.

use super::{
    CONFIG, DESIGN, FLOAT, Files, REFERENCE, REPORT, RTL, SOURCE, TESTBENCH, below, damaged, json, kind, models,
    read_json, replace,
};
use crate::compile::Compiled;
use crate::report::{self, Compression, Report};
use crate::{engines, stimulus};
use hwgen_compiler::design::Design;
use hwgen_compiler::energy::{Costs, of_streaming};
use hwgen_compiler::integer::Graph;
use hwgen_compiler::onnx::proto::{Message, ModelProto};
use hwgen_compiler::{Error, Result};
use serde::Deserialize;
use std::path::{Path, PathBuf};

const TESTBENCH_FRAMES: usize = 2;

/// What `report.json` promises.
#[derive(Deserialize)]
pub struct Promise {
    pub latency_cycles: u64,
    pub interval_cycles: u64,
}

pub struct Folder {
    pub path: PathBuf,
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
        if kind(path)?.learns() {
            let cause = format!("{} holds a design that learns, which this command does not take", path.display());
            return Err(Error::new(
                cause,
                "use `hwgen train` or `hwgen sim`; report.json says how its frames are packed",
            ));
        }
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
        models::graph(&self.path, &self.design.host, self.design.stages.iter().filter_map(|stage| stage.node))
    }
}
