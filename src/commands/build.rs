use super::build_summary::summary;
use super::build_systolic::{self, SystolicFlags};
use super::build_trainer::TrainFlags;
use super::goal_flags::{GoalFlags, goal};
use super::positive;
use crate::compile::{compile_pinned, estimate};
use crate::config::{Bits, Config, Prune};
use crate::energy::EnergyFlags;
use crate::folder::{self, Contents};
use crate::report::Compression;
use crate::tables::{say, with_spinner};
use crate::{atomic, data};
use hwgen_compiler::compress::{Compressed, Pruning, compress};
use hwgen_compiler::onnx::proto::{Message, ModelProto};
use hwgen_compiler::plan::Goal;
use hwgen_compiler::{Context, Error, Result, lower, onnx};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Verilog,
}

#[derive(clap::Args)]
pub struct Build {
    /// A QDQ, QLinear or QONNX model, or a float one with --calibrate
    model: PathBuf,
    /// What to generate
    #[arg(long, value_enum, default_value = "verilog")]
    target: Target,
    /// The design folder [default: generated/<model name>]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    goal: GoalFlags,
    /// Quantize a float model on these frames, or choose the formats of training
    #[arg(long, value_name = "FILE")]
    calibrate: Option<PathBuf>,
    /// The class of each calibration frame, to report accuracy before and after
    #[arg(long, value_name = "FILE", requires = "calibrate")]
    labels: Option<PathBuf>,
    /// The width of weights and activations, 2 to 16 [default: chosen for each layer]
    #[arg(long, value_name = "B")]
    bits: Option<Bits>,
    /// The width of the weights alone
    #[arg(long, value_name = "B")]
    weight_bits: Option<Bits>,
    /// The width of the activations alone
    #[arg(long, value_name = "B")]
    activation_bits: Option<Bits>,
    /// The RMS error of the outputs, over their spread, that the chosen widths may cause [default: 0.02]
    #[arg(long, value_name = "E", value_parser = positive)]
    max_error: Option<f64>,
    /// Drop weights: 0.7 by magnitude, 2:4 in a pattern, or channels:0.25
    #[arg(long, value_name = "HOW")]
    prune: Option<Pruning>,
    /// A TOML file of goals, and of widths, folding and memories by layer. A layer's own keys go before flags
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also write the quantized, pruned model, as QDQ or QONNX
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    #[command(flatten)]
    energy: EnergyFlags,
    /// Print report.json instead of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    systolic: SystolicFlags,
    #[command(flatten)]
    training: TrainFlags,
}

impl Build {
    pub fn run(&self) -> Result<()> {
        let (mut config, name) = (self.config()?, self.model.file_stem().unwrap_or_default());
        let (goal, path) = (goal(&config)?, self.output.clone().unwrap_or_else(|| Path::new("generated").join(name)));
        folder::check_destination(&path)?;
        if let Some((kind, data)) = self.training.train.zip(self.calibrate.as_ref()) {
            return self.training.build(kind, [&self.model, data, &path], goal, self.energy.costs()?, self.json);
        }
        self.training.check_unused()?;
        let (costs, source) = (self.energy.costs()?, onnx::read(&self.model)?);
        let hardware = self.systolic.hardware(&mut config, goal, self.calibrate.is_some())?;
        if hardware.is_none() && self.training.batch().is_some() {
            return Err(Error::new(
                "a streaming design takes one frame at a time, and no --batch",
                "leave it out, or add --train or --arch systolic",
            ));
        }
        let compressed = with_spinner("Quantizing", || self.compress(&source, &config))?;
        let model = compressed.as_ref().map_or(&source, |compressed| &compressed.model);
        if let Some(hardware) = hardware {
            let request = build_systolic::Request {
                source: &source,
                compressed: compressed.as_ref(),
                batch: self.training.batch(),
                costs,
                path: &path,
            };
            let report = with_spinner("Compiling", || self.systolic.build(hardware, &request))
                .within(|| self.model.display())?;
            self.export.iter().try_for_each(|export| atomic::write_file(export, &model.encode_to_vec()))?;
            return build_systolic::show(&report, &path, self.json);
        }
        let report = with_spinner("Compiling", || {
            let compiled =
                compile_pinned(model, &name.to_string_lossy(), goal, &config.pins()).within(|| self.model.display())?;
            let config =
                config.reproducing(&compiled.design, compressed.as_ref().map(|compressed| &compressed.summary))?;
            let compression = compressed.as_ref().map(|Compressed { summary, widest, .. }| {
                let same_pace =
                    Goal { cycles: Some(compiled.design.recipe.cycles), multipliers: None, device: None, ..goal };
                Compression {
                    summary: summary.clone(),
                    resources_at_16_bits: widest.as_ref().and_then(|widest| estimate(widest, same_pace).ok()),
                }
            });
            self.export.iter().try_for_each(|export| atomic::write_file(export, &model.encode_to_vec()))?;
            folder::write(
                &path,
                &compiled,
                Some(Contents { model, float: compressed.as_ref().map(|_| &source), config, compression, costs }),
            )
        })?;
        say(if self.json { serde_json::to_string(&report).map_err(Error::internal)? } else { summary(&report, &path) });
        Ok(())
    }

    /// The file's settings, with the flags over them.
    fn config(&self) -> Result<Config> {
        if let Some(export) = self
            .export
            .as_ref()
            .filter(|export| export.canonicalize().is_ok_and(|export| Some(export) == self.model.canonicalize().ok()))
        {
            return Err(Error::new(
                format!("--export would overwrite the model, {}", export.display()),
                "give another name",
            ));
        }
        let file = self.goal.over(self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default());
        let sets_widths = self.bits.or(self.weight_bits).or(self.activation_bits).is_some() || self.max_error.is_some();
        if sets_widths && file.compresses_by_name() {
            eprintln!(
                "note: the widths that the configuration gives to layers and tensors go before the flags; remove them to let the flags apply"
            );
        }
        Ok(Config {
            weight_bits: self.weight_bits.or(self.bits).or(file.weight_bits),
            activation_bits: self.activation_bits.or(self.bits).or(file.activation_bits),
            max_error: self.max_error.or(file.max_error),
            prune: self.prune.map(Prune).or(file.prune),
            ..file
        })
    }

    /// `None` where the model is built as it is.
    fn compress(&self, source: &ModelProto, config: &Config) -> Result<Option<Compressed>> {
        let Some(path) = &self.calibrate else {
            let cause = "widths, pruning and a limit on error need calibration data";
            return if config.compresses() {
                Err(Error::new(cause, "give frames of real data with --calibrate"))
            } else {
                Ok(None)
            };
        };
        let model = onnx::import(source).within(|| self.model.display())?;
        let frames = data::read(path, &model.inputs.iter().map(|(input, _)| input.clone()).collect::<Vec<_>>())?;
        let labels = self
            .labels
            .as_ref()
            .map(|labels| data::read_labels(labels, frames.len(), &model.outputs[0].0))
            .transpose()?;
        if !config.compresses() && lower::lower(&model).is_ok() {
            eprintln!("note: the model is quantized already, and is built as it is");
            return Ok(None);
        }
        compress(source, &frames, labels.as_deref(), &config.request())
            .map(Some)
            .within(|| format!("{} with {}", self.model.display(), path.display()))
    }
}
