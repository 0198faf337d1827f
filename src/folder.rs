//! A design folder: everything that a build leaves, and that the other commands read.

use crate::compile::Compiled;
use crate::report::{self, Compression, Report};
use crate::{atomic, engines, stimulus};
use hwgen_compiler::design::Design;
use hwgen_compiler::integer::Graph;
use hwgen_compiler::model::{Model, Signature};
use hwgen_compiler::onnx::proto::{Message, ModelProto};
use hwgen_compiler::{Error, Result, onnx};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

/// The version of everything in a design folder.
pub const FORMAT: u32 = 1;
pub const GENERATOR: &str = "hwgen";

const REPORT: &str = "report.json";
const DESIGN: &str = "design.json";
const REFERENCE: &str = "reference.json";
const SOURCE: &str = "source.onnx";
const FLOAT: &str = "float.onnx";
const CONFIG: &str = "hwgen.toml";
const TESTBENCH_FRAMES: usize = 2;
const REBUILD: &str = "build the design again";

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

/// What every version of `report.json` holds.
#[derive(Deserialize)]
struct Stamp {
    format: u32,
    generator: String,
}

pub struct Folder {
    path: PathBuf,
    pub promise: Promise,
    pub design: Design,
}

/// Refuses a path that holds anything but an earlier build.
pub fn check_destination(path: &Path) -> Result<()> {
    let is_empty = || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
    let is_ours = || read_json::<Stamp>(&path.join(REPORT)).is_ok_and(|stamp| stamp.generator == GENERATOR);
    if fs::symlink_metadata(path).is_err() || is_empty() || is_ours() {
        return Ok(());
    }
    Err(Error::new(
        format!("{} exists, and is not a design folder that hwgen wrote", path.display()),
        "choose another folder with -o, or remove this one",
    ))
}

pub struct Contents<'a> {
    /// The quantized model, and the float one if hwgen made it from one.
    pub model: &'a ModelProto,
    pub float: Option<&'a ModelProto>,
    pub compiled: &'a Compiled,
    pub config: String,
    pub compression: Option<Compression>,
}

pub fn write(path: &Path, Contents { model, float, compiled, config, compression }: Contents) -> Result<Report> {
    let Compiled { graph, design } = compiled;
    let (rtl, timing) = rayon::join(|| hwgen_hw::emit(design), || hwgen_sim::timing::run(design, TESTBENCH_FRAMES));
    let (rtl, timing) = (rtl?, timing?);
    let mut frames = engines::encode(design, &stimulus::seeded(&design.host, TESTBENCH_FRAMES, 0));
    let outputs = engines::reference(graph, &frames);
    if outputs != engines::cycle(design, &frames) {
        return Err(Error::internal("the design does not compute what the reference does"));
    }
    frames.iter_mut().zip(outputs).for_each(|(ports, outputs)| ports.extend(outputs));
    let testbench = hwgen_testbenches::self_checking(design, &frames, &timing.frame_done)?;

    let report = report::report(compiled, timing.frame_done[0], compression);
    let mut files = vec![
        (REPORT.into(), line(serde_json::to_vec_pretty(&report))?),
        (DESIGN.into(), json(design)?),
        (REFERENCE.into(), json(graph)?),
        (SOURCE.into(), model.encode_to_vec()),
        (CONFIG.into(), config.into_bytes()),
    ];
    files.extend(float.map(|float| (FLOAT.into(), float.encode_to_vec())));
    for (folder, texts) in [("rtl", rtl), ("testbench", testbench)] {
        files.extend(texts.into_iter().map(|(name, text)| (Path::new(folder).join(name), text.into_bytes())));
    }
    check_destination(path)?;
    atomic::write_folder(path, &files, &[FLOAT])?;
    Ok(report)
}

fn json(value: &impl Serialize) -> Result<Vec<u8>> {
    line(serde_json::to_vec(value))
}

fn line(bytes: serde_json::Result<Vec<u8>>) -> Result<Vec<u8>> {
    Ok([bytes.map_err(Error::internal)?, vec![b'\n']].concat())
}

fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::new(format!("{} is damaged: {how}", path.display()), REBUILD)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes =
        fs::read(path).map_err(|error| Error::new(format!("cannot read {}: {error}", path.display()), REBUILD))?;
    serde_json::from_slice(&bytes).map_err(|error| damaged(path, error))
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.join(REPORT).is_file() {
            return Err(Error::new(
                format!("{} is not a design folder: it has no {REPORT}", path.display()),
                "give the folder that `hwgen build` wrote",
            ));
        }
        let Stamp { format, .. } = read_json(&path.join(REPORT))?;
        if format != FORMAT {
            let cause = format!("{} has format {format}, and this hwgen reads format {FORMAT}", path.display());
            return Err(Error::new(cause, "use a newer hwgen, or build the design again"));
        }
        let design: Design = read_json(&path.join(DESIGN))?;
        design.verify().map_err(|fault| damaged(&path.join(DESIGN), fault))?;
        Ok(Self { path: path.into(), promise: read_json(&path.join(REPORT))?, design })
    }

    pub fn rtl(&self) -> PathBuf {
        self.path.join("rtl")
    }

    pub fn graph(&self) -> Result<Graph> {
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
