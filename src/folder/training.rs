//! The folder of a training engine or a DDPG agent.

use super::{DESIGN, REPORT, RTL, SOURCE, damaged, json, kind, read_json, replace};
use crate::training::Trainer;
use crate::training::report::{Report, report};
use hwgen_compiler::energy::Costs;
use hwgen_compiler::onnx::proto::{Message, ModelProto};
use hwgen_compiler::{Error, Result, onnx};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};

pub struct TrainingFolder {
    path: PathBuf,
    pub trainer: Trainer,
}

#[derive(serde::Deserialize)]
struct Seal {
    design_sha256: String,
}

impl TrainingFolder {
    /// `source` is the model that an export starts from.
    pub fn write(path: &Path, trainer: &Trainer, source: &ModelProto, costs: Costs) -> Result<Report> {
        let mut report = report(trainer, costs);
        report.design_sha256 = hex::encode(Sha256::digest(json(trainer)?));
        replace(
            path,
            &report,
            trainer,
            hwgen_hw::engine::emit(&trainer.engine)?,
            vec![(SOURCE.into(), source.encode_to_vec())],
        )?;
        Ok(report)
    }

    pub fn open(path: &Path) -> Result<Self> {
        if !kind(path)?.learns() {
            return Err(Error::new(
                format!("{} holds a design that does not learn", path.display()),
                "build it with --train, or with `hwgen ddpg`",
            ));
        }
        let (file, Seal { design_sha256 }) = (path.join(DESIGN), read_json(&path.join(REPORT))?);
        let bytes = std::fs::read(&file).map_err(|error| damaged(&file, error))?;
        // A program's addresses are not checked one by one, so nothing but what was built is run.
        if hex::encode(Sha256::digest(&bytes)) != design_sha256 {
            return Err(damaged(&file, format!("it is not the one that {REPORT} describes")));
        }
        Ok(Self { path: path.into(), trainer: serde_json::from_slice(&bytes).map_err(|error| damaged(&file, error))? })
    }

    pub fn rtl(&self) -> PathBuf {
        self.path.join(RTL)
    }

    pub fn source(&self) -> Result<ModelProto> {
        onnx::read(&self.path.join(SOURCE))
    }
}
