//! The public Rust API. It is a promise to users: add to it, and never change it.

mod design;
mod error;
mod frames;
mod options;

pub use design::{Design, Simulation, Verification};
pub use error::Error;
pub use frames::{Frame, Sample, Tensor};
pub use options::{Architecture, Options, Part};

use crate::data;
use crate::flow::Source;
use crate::flow::build::{self, Target};
use crate::flow::training::SupervisedOptions;
use crate::format::config::{Bits, Config};
use hwgen_compiler::ir::model::Signature;
use hwgen_compiler::optimizer::{Kind, Settings};
use hwgen_compiler::target::energy::Costs;
use hwgen_compiler::training::program::Loss;
use std::fmt;
use std::path::Path;

/// An ONNX or TensorFlow Lite model.
#[derive(Clone)]
pub struct Model {
    source: Source,
    ports: [Vec<Signature>; 2],
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("name", &self.source.name()).finish_non_exhaustive()
    }
}

fn bad_setting(cause: impl Into<String>, cure: impl Into<String>) -> Error {
    Error(hwgen_compiler::Error::bad_setting(cause, cure))
}

impl Model {
    /// Reads a model, with any weights in side files. The design is named after the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_part(path, &Part::default())
    }

    /// The same at fixed sizes, or for only a part of the model.
    pub fn load_part(path: impl AsRef<Path>, part: &Part) -> Result<Self, Error> {
        Self::of(Source::read(path.as_ref(), &part.cut()).map_err(Error)?)
    }

    fn of(source: Source) -> Result<Self, Error> {
        Ok(Self { ports: source.import().map_err(Error)?.signatures(), source })
    }

    /// The tensors of an input frame, in order.
    pub fn inputs(&self) -> Vec<Tensor> {
        Tensor::all(&self.ports[0])
    }

    /// The tensors of an output frame, in order.
    pub fn outputs(&self) -> Vec<Tensor> {
        Tensor::all(&self.ports[1])
    }

    /// Quantizes a float model on frames of real data, to 2 to 16 `bits`, or else to widths chosen for each layer.
    pub fn quantize(&self, frames: &[Frame], bits: Option<u32>) -> Result<Self, Error> {
        let bits =
            bits.map(Bits::try_from).transpose().map_err(|cure| bad_setting("that width is out of range", cure))?;
        data::check_frames(frames, &self.ports[0]).map_err(Error)?;
        let source =
            self.source.quantize(frames, None, &Config { bits, ..Config::default() }.request(), None).map_err(Error)?;
        Ok(Self { source, ports: self.ports.clone() })
    }

    /// Compiles a quantized model to a design that infers.
    pub fn compile(&self, options: &Options) -> Result<Design, Error> {
        let config = options.config();
        let systolic = options.systolic();
        let target = match options.arch {
            Architecture::Systolic => Target::systolic(&systolic, &config, None).map_err(Error)?,
            Architecture::Streaming if systolic == Default::default() => Target::Streaming,
            Architecture::Streaming => {
                return Err(bad_setting(
                    "a streaming design has no array, bandwidth or batch",
                    "choose the systolic machine",
                ));
            }
        };
        build::compile(&self.source, &config, target, Costs::default()).map(Design::of).map_err(Error)
    }

    /// Compiles a float model to a design that trains it, with an optimizer such as `sgd` or `adam`. The samples give the
    /// number formats and the loss.
    pub fn compile_trainer(&self, optimizer: &str, samples: &[Sample], options: &Options) -> Result<Design, Error> {
        let kind = Kind::ALL.into_iter().find(|kind| kind.name() == optimizer).ok_or_else(|| {
            bad_setting(
                format!("there is no optimizer {optimizer:?}"),
                format!("give one of {}", Kind::ALL.map(Kind::name).join(", ")),
            )
        })?;
        let usual = Settings::new(kind);
        let settings = Settings { lr: options.lr.unwrap_or(usual.lr), ..usual };
        let loss = samples.first().map_or(Loss::CrossEntropy, Sample::loss);
        let training = SupervisedOptions { loss: Some(loss), batch: options.batch, ..SupervisedOptions::new(settings) };
        let source = Source { compressed: None, ..self.source.clone() };
        let compile = || {
            let model = training.network(&source)?.model;
            let samples = Sample::checked(samples, [&model.inputs[0].0, &model.outputs[0].0], loss)?;
            build::compile_trainer(&source, &options.config(), &training, &samples, Costs::default())
        };
        compile().map(Design::of).map_err(Error)
    }
}
