//! From a model and what the user asks for to a design folder.

use super::accelerator::{Accelerator, Architecture};
use super::assemble::{Built, Extras, assemble};
use super::distill::Distilling;
use super::name;
use super::shell::{Attached, needs_memory};
use super::source::Source;
use super::streaming::{self, Streaming};
use super::systolic::{self, Systolic};
use super::training::{self, Training};
use super::trial::with_advice;
use crate::atomic;
use crate::data::{Inputs, Scaling, Teacher, samples};
use crate::format::config::Config;
use crate::format::files::{CALIBRATION, CONFIG, FLOAT, HOST_PARTS, SOURCE, TFLITE, Texts};
use crate::format::report::{Compression, Kind};
use crate::format::{self, Folder, Stored};
use crate::progress::with_spinner;
use hwgen_compiler::cut::Cut;
use hwgen_compiler::door::ModelFile;
use hwgen_compiler::onnx::{self, proto::Message};
use hwgen_compiler::target::energy::Costs;
use hwgen_compiler::target::{Goal, Resources};
use hwgen_compiler::training::program::{Loss, Sample};
use hwgen_compiler::{Context, Error, Result, dump};
use std::path::Path;

pub enum Machine<'a> {
    Streaming,
    Systolic(systolic::Options),
    /// The hardware of this design folder. The options are for a systolic engine's program.
    Built {
        folder: &'a Path,
        architecture: Option<Architecture>,
        options: systolic::Options,
    },
    Training(training::SupervisedOptions),
}

pub struct Request<'a> {
    pub model: &'a Path,
    pub machine: Machine<'a>,
    /// These go before the file's.
    pub settings: Config,
    pub config: Option<&'a Path>,
    pub calibration: Option<&'a Path>,
    pub distilling: Option<Distilling<'a>>,
    /// For distilling, or for a training design's calibration.
    pub teacher: Option<&'a Path>,
    pub scaling: &'a Scaling,
    pub labels: Option<&'a Path>,
    pub costs: Costs,
    /// Where the quantized model goes.
    pub export: Option<&'a Path>,
    pub destination: Destination<'a>,
}

#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub folder: &'a Path,
    /// A folder for the text of each form.
    pub dump: Option<&'a Path>,
}

impl Destination<'_> {
    /// `model` is the file that the design is made from.
    fn write(self, model: Option<&Path>, build: impl FnOnce() -> Result<Built>) -> Result<Built> {
        format::check_destination(self.folder)?;
        let built = build()?;
        // A build from the folder's own copy of a model must not cost the user the other.
        let real = |path: &Path| path.canonicalize().ok();
        let is_inside = model.and_then(real).is_some_and(|model| model.parent() == real(self.folder).as_deref());
        let models = [&[SOURCE, FLOAT, CALIBRATION, TFLITE], HOST_PARTS.as_flattened()].concat();
        format::write_folder(self.folder, &built.files, if is_inside { &models } else { &[] })?;
        self.dump.iter().try_for_each(|folder| write_dump(&built, folder))?;
        Ok(built)
    }
}

fn write_dump(built: &Built, folder: &Path) -> Result<()> {
    let source =
        built.files.get(SOURCE).map(|bytes| Message::decode(&bytes[..]).map_err(Error::internal)).transpose()?;
    let model = source.map(|source| onnx::import(&source)).transpose()?;
    let mut texts = model.map(|model| ("model.txt", dump::model(&model))).into_iter().chain(built.machine.dump()?);
    texts.try_for_each(|(name, text)| atomic::write_file(&folder.join(name), text.as_bytes()))
}

pub fn build(request: &Request) -> Result<Built> {
    let distilled = request.distilling.map(|distilling| distilling.frames.path);
    let inputs = [Some(request.model), request.config, request.calibration, request.labels, distilled, request.teacher];
    let inputs = inputs.into_iter().flatten();
    let design = format::files::SEALED.map(|name| request.destination.folder.join(name));
    atomic::check_outputs(request.export, inputs.chain(design.iter().map(AsRef::as_ref)))?;
    let mut exported = None;
    let mut warning = None;
    let mut cut = Cut::default();
    let built = request.destination.write(Some(request.model), || {
        let hardware = request.built_hardware()?;
        let mut config = request.config()?;
        config.goal()?;
        cut = request.cut(&config, hardware.as_ref())?;
        let read = if matches!(request.machine, Machine::Training(_)) { Source::read_to_train } else { Source::read };
        let source = read(request.model, &cut)?.with_columns_of(request.calibration())?;
        let target = match (&request.machine, &hardware) {
            (Machine::Training(options), _) => return request.build_trainer(&source, &config, options),
            (Machine::Built { .. }, Some(folder)) if folder.header.kind == Kind::Streaming => {
                config = request.config_for_reload(folder, &source)?;
                Target::Reload(folder)
            }
            (Machine::Systolic(options) | Machine::Built { options, .. }, _) => {
                Target::systolic(options, &config, hardware.as_ref())?
            }
            (Machine::Streaming, _) => Target::Streaming,
        };
        let source = request.quantize(source, &config, &target)?;
        warning = source.compressed.as_ref().and_then(|compressed| compressed.summary.warning());
        exported = request.export.map(|_| source.quantized().encode_to_vec());
        with_spinner("Compiling", || compile(&source, &config, target, request.costs))
    });
    let infers = !matches!(request.machine, Machine::Training(_));
    let built = built.map_err(|error| if infers { with_advice(error, request.model, &cut) } else { error })?;
    request.export.into_iter().zip(exported).try_for_each(|(path, bytes)| atomic::write_file(path, &bytes))?;
    warning.iter().for_each(|warning| log::warn!("{warning}"));
    Ok(built)
}

impl Request<'_> {
    /// The folder that `Machine::Built` names, if it can take another model.
    fn built_hardware(&self) -> Result<Option<Folder>> {
        let Machine::Built { folder: path, architecture, options } = &self.machine else { return Ok(None) };
        let folder = Folder::open(path)?;
        let own = match folder.header.kind {
            Kind::Systolic => Architecture::Systolic,
            Kind::Streaming if Streaming::open(&folder)?.design.loader.is_some() => Architecture::Streaming,
            _ => {
                let cause = format!("the hardware in {} takes no other model", path.display());
                return Err(Error::wrong_kind(
                    cause,
                    "give a folder that was built with --writable-weights or --arch systolic",
                ));
            }
        };
        let asks_more = self.settings.has_pace() || self.config.is_some() || *options != systolic::Options::default();
        if architecture.is_some_and(|asked| asked != own) || own == Architecture::Streaming && asks_more {
            let cure = "leave out the goals, --arch, --config and the flags of another machine";
            return Err(Error::bad_setting(format!("{} fixes the hardware", path.display()), cure));
        }
        Ok(Some(folder))
    }

    fn config(&self) -> Result<Config> {
        let file = self.config.map(Config::read).transpose()?.unwrap_or_default();
        if self.settings.has_widths() && file.compresses_by_name() {
            log::info!(
                "the widths that the configuration gives to layers and tensors go before the flags; remove them to let the flags apply"
            );
        }
        Ok(self.settings.clone().over(file))
    }

    /// Hardware with writable weights takes the same part of every model.
    fn cut(&self, config: &Config, hardware: Option<&Folder>) -> Result<Cut> {
        match hardware.filter(|folder| folder.header.kind == Kind::Streaming) {
            Some(folder) => Ok(config.clone().over(Config::read(&folder.path.join(CONFIG))?).cut()),
            None => Ok(config.cut()),
        }
    }

    /// The settings of the hardware in a folder, for another model. The widths apply to one that is float.
    fn config_for_reload(&self, folder: &Folder, source: &Source) -> Result<Config> {
        let own = Config::read(&folder.path.join(CONFIG))?;
        let own = match self.calibration.is_some() && own.compresses() {
            true => own.moved(&folder.model(FLOAT)?, &source.model)?,
            false => own.without_compression(),
        };
        if self.settings.has_widths() && own.compresses_by_name() {
            let cause = format!("{} fixes the widths", folder.path.display());
            return Err(Error::bad_setting(cause, "leave out the flags for widths and --max-error"));
        }
        Ok(self.settings.clone().over(own))
    }

    fn calibration(&self) -> Option<Inputs<'_>> {
        self.calibration.map(|path| self.scaling.of(path))
    }

    fn quantize(&self, source: Source, config: &Config, target: &Target) -> Result<Source> {
        let request =
            &if matches!(target, Target::Systolic(..)) { config.systolic_request() } else { config.request() };
        match (self.calibration(), self.distilling) {
            (Some(inputs), Some(distilling)) => {
                let model = source.import()?;
                let [signatures, _] = model.signatures();
                let teacher = match self.teacher {
                    Some(path) => Teacher::open(path, model)?,
                    None => Teacher::own(&source.path, model),
                };
                distilling.with_lesson(&signatures, &teacher, |lesson| {
                    source.quantize_on(inputs, self.labels, config, request, Some(lesson))
                })
            }
            (Some(inputs), None) => {
                with_spinner("Quantizing", || source.quantize_on(inputs, self.labels, config, request, None))
            }
            (None, _) if config.compresses() || *self.scaling != Scaling::default() => Err(Error::bad_setting(
                "widths, pruning, a limit on error, and flags for data such as --scale need calibration data",
                "give frames of real data with --calibrate",
            )),
            (None, _) => Ok(source),
        }
    }

    fn build_trainer(&self, source: &Source, config: &Config, options: &training::SupervisedOptions) -> Result<Built> {
        let no_data =
            || Error::bad_setting("training takes its number formats from data", "give samples with --calibrate");
        let network = options.network(source)?;
        let file = self.calibration().ok_or_else(no_data)?;
        let (loss, samples) = match self.teacher {
            Some(path) => {
                let (loss, teacher) = (options.loss.unwrap_or(Loss::Mse), Teacher::open(path, source.import()?)?);
                (loss, samples::taught(file, &network.model.inputs[0].0, &teacher, loss)?)
            }
            None => options.read(&network, file)?,
        };
        let options = training::SupervisedOptions { loss: Some(loss), ..options.clone() };
        with_spinner("Compiling", || compile_trainer(source, config, &options, &samples, self.costs))
    }
}

/// The hardware for a model that only infers.
pub enum Target<'a> {
    Streaming,
    /// That of a folder with writable weights.
    Reload(&'a Folder),
    /// With the engine's Verilog if it was built before.
    Systolic(Box<hwgen_compiler::systolic::Engine>, &'a systolic::Options, Option<Texts>),
}

impl<'a> Target<'a> {
    pub fn systolic(options: &'a systolic::Options, config: &Config, built: Option<&Folder>) -> Result<Self> {
        config.check_is_not_for_streaming("leave them out: this engine fetches its frames and weights itself")?;
        if config.has_pace() {
            return Err(Error::bad_setting(
                "a systolic engine takes no goal of cycles, frames per second or multipliers",
                "set its size with --array, and its batch with --batch or --max-latency",
            ));
        }
        if let Some(board) = config.platform()?.board.filter(|board| board.pins.is_some()) {
            return Err(needs_memory(&board));
        }
        let engine = match built {
            Some(folder) => Systolic::open(folder)?.timed.design.engine,
            None => hwgen_compiler::systolic::Engine { top: top(config)?, ..options.engine(config.goal()?)? },
        };
        if options.sparse && !engine.sparse || options.wide && !engine.wide {
            let cure = "leave out --sparse and --wide, or build a new engine with them";
            return Err(Error::bad_setting("the engine was built without that ability", cure));
        }
        Ok(Self::Systolic(engine.into(), options, built.map(Folder::read_rtl).transpose()?))
    }
}

fn top(config: &Config) -> Result<Option<String>> {
    config.name.iter().try_for_each(|name| name::check(name)).map(|()| config.name.clone())
}

/// A design for inference, from a model that is quantized.
pub fn compile(source: &Source, config: &Config, target: Target, costs: Costs) -> Result<Built> {
    let options = streaming::Options {
        top: top(config)?,
        pins: config.pins(),
        writable_weights: config.writable_weights == Some(true),
        states: config.state.clone(),
        cycles_are_of_stages: config.stage_cycles.is_some(),
        is_for_comparison: false,
        suggests_parts: config.board.is_none(),
    };
    let model = source.quantized();
    let summary = source.compressed.as_ref().map(|compressed| &compressed.summary);
    let mut extras = extras(source, config, costs)?;
    let mut resources_at_16_bits = None;
    let machine: Box<dyn Accelerator> = match target {
        Target::Systolic(engine, options, rtl) => {
            let goal = rtl.is_none().then(|| config.goal()).transpose()?;
            extras.rtl = rtl;
            let plan = || {
                let model = onnx::import(model)?;
                config.check_layer_names(&model)?;
                Systolic::plan(systolic::Request { model: &model, engine: &engine, goal, options })
            };
            Box::new(plan().within(|| source.path.display())?)
        }
        Target::Streaming | Target::Reload(_) => {
            let name = source.name();
            let request = match target {
                Target::Reload(folder) => {
                    extras.rtl = Some(folder.read_rtl()?);
                    extras.attached = Attached::of(folder)?;
                    streaming::Request::Reload { model, folder }
                }
                _ => streaming::Request::Model { model, name: &name, goal: config.goal()?, options: &options },
            };
            let machine = Streaming::plan(request).within(|| source.path.display())?;
            extras.files.insert(CONFIG.into(), config.reproducing(&machine.design, summary)?.into_bytes());
            resources_at_16_bits = at_16_bits(source, &machine, config.goal()?);
            Box::new(machine)
        }
    };
    extras.compression = summary.map(|summary| Compression {
        summary: Stored::store(summary),
        resources_at_16_bits: Stored::store(&resources_at_16_bits),
    });
    assemble(machine, extras)
}

/// What the same pace would take if no width had been chosen.
fn at_16_bits(source: &Source, Streaming { design, .. }: &Streaming, goal: Goal) -> Option<Resources> {
    let widest = source.compressed.as_ref()?.widest.as_ref().filter(|_| design.loader.is_none())?;
    let same_pace =
        Goal { cycles: Some(design.folding.cycles), latency: None, multipliers: None, device: None, ..goal };
    let options = streaming::Options {
        states: design.host.states.clone(),
        cycles_are_of_stages: true,
        is_for_comparison: true,
        ..Default::default()
    };
    Some(streaming::compile_with(widest, "estimate", same_pace, &options).ok()?.design.resources())
}

fn extras(source: &Source, config: &Config, costs: Costs) -> Result<Extras> {
    let platform = config.platform()?;
    Ok(Extras { costs, files: source.files(), host_models: source.host_models(), platform, ..Extras::default() })
}

/// A design that trains a float model. The samples give its number formats.
pub fn compile_trainer(
    source: &Source,
    config: &Config,
    options: &training::SupervisedOptions,
    samples: &[Sample],
    costs: Costs,
) -> Result<Built> {
    config.check_is_not_for_streaming(
        "leave them out: a training engine has gapless ports and writable weights anyway",
    )?;
    if config.compresses() || !config.layer.is_empty() {
        let cause = "a training engine takes no widths, pruning or layers from a configuration";
        return Err(Error::bad_setting(cause, "keep only the goals in it"));
    }
    options.engine.check_board(config)?;
    let request = training::Request {
        top: top(config)?,
        source,
        goal: config.goal()?,
        task: training::TaskRequest::Supervised(options, samples),
    };
    let machine = Training::plan(request)?;
    let source = source.calibrated_on(samples.len(), |index| vec![samples[index].input.clone()])?;
    assemble(Box::new(machine), extras(&source, config, costs)?)
}

/// `config` gives the goals and the name.
pub fn build_agent(
    actor: &Path,
    options: &training::AgentOptions,
    config: &Config,
    costs: Costs,
    destination: Destination,
) -> Result<Built> {
    destination.write(Some(actor), || {
        let top = top(config)?;
        let goal = config.goal()?;
        options.engine.check_board(config)?;
        let actor = ModelFile::read(actor)?;
        let cut = options.cut_of_actor(&actor);
        let source = Source::of(actor, &cut)?;
        let request = training::Request { top, source: &source, goal, task: training::TaskRequest::Agent(options) };
        let machine = with_spinner("Compiling", || Training::plan(request))?;
        assemble(Box::new(machine), extras(&source, config, costs)?)
    })
}

/// `config` gives the part, the clock and the name.
pub fn build_optimizer(
    options: &streaming::UnitOptions,
    config: &Config,
    costs: Costs,
    destination: Destination,
) -> Result<Built> {
    destination.write(None, || {
        let machine = Streaming::plan(streaming::Request::Unit { options, goal: config.goal()?, top: top(config)? })?;
        assemble(Box::new(machine), Extras { costs, platform: config.platform()?, ..Extras::default() })
    })
}
