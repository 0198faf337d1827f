//! The folder of a systolic engine and one model's program.

use super::{DESIGN, FLOAT, Files, Kind, PROGRAM, REFERENCE, RTL, SOURCE, damaged, json, kind, read_json, replace};
use crate::systolic::Timed;
use crate::systolic::report::Report;
use hwgen_compiler::integer::Graph;
use hwgen_compiler::onnx::proto::{Message, ModelProto};
use hwgen_compiler::systolic::{Design, Engine, isa};
use hwgen_compiler::{Error, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
struct Stored<D> {
    design: D,
    /// Of the program.
    checksum: u32,
}

pub struct SystolicFolder {
    pub path: PathBuf,
    pub timed: Timed,
}

/// `models` are the quantized model, and the float one if hwgen made it from one.
pub fn write(
    path: &Path,
    design: &Design,
    report: &Report,
    graph: &Graph,
    rtl: BTreeMap<String, String>,
    (model, float): (&ModelProto, Option<&ModelProto>),
) -> Result<()> {
    let mut files: Files = vec![
        (PROGRAM.into(), design.image.clone()),
        (REFERENCE.into(), json(graph)?),
        (SOURCE.into(), model.encode_to_vec()),
    ];
    files.extend(float.map(|float| (FLOAT.into(), float.encode_to_vec())));
    replace(path, report, &Stored { design, checksum: crc32fast::hash(&design.image) }, rtl, files)
}

impl SystolicFolder {
    pub fn open(path: &Path) -> Result<Self> {
        if kind(path)? != Kind::Systolic {
            let cause = format!("{} holds no systolic engine", path.display());
            return Err(Error::new(cause, "give a folder that `hwgen build --arch systolic` wrote"));
        }
        let (Stored::<Design> { design, checksum }, program) = (read_json(&path.join(DESIGN))?, path.join(PROGRAM));
        if design.engine.version != isa::VERSION {
            let cause = format!(
                "{} has an engine of version {}, and this hwgen knows version {}",
                path.display(),
                design.engine.version,
                isa::VERSION
            );
            return Err(Error::new(cause, "use the hwgen that built it, or build the design again"));
        }
        let image = fs::read(&program).map_err(|error| damaged(&program, error))?;
        if crc32fast::hash(&image) != checksum {
            return Err(damaged(&program, "it is not the one that was built"));
        }
        if !design.is_well_formed() {
            return Err(damaged(&path.join(DESIGN), "its sizes disagree"));
        }
        Ok(Self { path: path.into(), timed: Timed::new(Design { image, ..design })? })
    }

    pub fn rtl(&self) -> PathBuf {
        self.path.join(RTL)
    }

    /// The engine, and its Verilog as it is now.
    pub fn into_engine(self) -> Result<(Engine, BTreeMap<String, String>)> {
        let read = |path: PathBuf| {
            let text = fs::read_to_string(&path).map_err(|error| Error::io("read", &path, error))?;
            Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), text))
        };
        let rtl = hwgen_testbenches::sources(&self.rtl())?.into_iter().map(read).collect::<Result<_>>()?;
        Ok((self.timed.design.engine, rtl))
    }

    pub fn graph(&self) -> Result<Graph> {
        super::models::graph(&self.path, &self.timed.design.host, std::iter::empty())
    }
}
