//! The training machine: an engine that learns from a data set, or as a DDPG agent in an environment.
//!
//! As an [`Accelerator`] it infers, with the weights that it was built with. [`train`] makes it learn.

mod checkpoint;
mod connected;
mod driver;
pub mod environment;
mod episodes;
pub mod epochs;
mod options;
mod page;
mod reach;
mod report;
mod resets;
mod schedule;
mod session;
pub mod train;
pub mod verify;

pub use options::{AgentOptions, AgentRegisters, EngineOptions, Ranges, SupervisedOptions, USUAL_BATCH};
pub use report::details;
pub use session::Session;

use super::accelerator::*;
use super::codes::{Codes, Ports};
use super::findings::{Checks, Evidence};
use super::source::Source;
use crate::data::Frame;
use crate::format::Folder;
use crate::format::design::training as stored;
use crate::format::files::{self, DESIGN, Files, MEMORY, SOURCE, Texts};
use crate::format::report::{Details, Kind};
use hwgen_compiler::board::Sidebands;
use hwgen_compiler::ir::host::Host;
use hwgen_compiler::onnx::{self, proto::ModelProto};
use hwgen_compiler::target::energy::Costs;
use hwgen_compiler::target::{Goal, Stalls};
use hwgen_compiler::training::engine::{self, Exchange};
use hwgen_compiler::training::program::{self, PORT, WIDE};
use hwgen_compiler::training::{Task, Trainer, energy};
use hwgen_compiler::{Error, Result, dump};
use hwgen_sim::waves::Wave;
use itertools::Itertools;
use std::sync::Arc;

/// An engine is slow in Verilator, and its updates are checked too.
const VERIFIED_FRAMES: [usize; 2] = [4, 2];

pub struct Training {
    pub trainer: Trainer,
    /// The model that learns, or the actor. An export starts from it.
    pub source: Arc<ModelProto>,
    host: Host,
}

pub struct Request<'a> {
    pub source: &'a Source,
    pub task: TaskRequest<'a>,
    pub goal: Goal,
    pub top: Option<String>,
}

pub enum TaskRequest<'a> {
    Supervised(&'a SupervisedOptions, &'a [program::Sample]),
    Agent(&'a AgentOptions<'a>),
}

impl Training {
    fn new(trainer: Trainer, source: Arc<ModelProto>) -> Result<Self> {
        let host = trainer.host(match &trainer.task {
            Task::Supervised(task) => task.signatures(),
            Task::Agent(_) => onnx::import(&source)?.signatures(),
        });
        Ok(Self { trainer, source, host })
    }

    fn output_sizes(&self) -> impl Iterator<Item = usize> {
        self.host.decoders.iter().map(|decoder| decoder.output.elements())
    }

    /// The codes of a frame.
    fn outputs(&self) -> usize {
        self.output_sizes().sum()
    }

    fn frames_of(&self, codes: &[i64]) -> Codes {
        let frame = |codes: &[i64]| program::stretches(self.output_sizes()).map(|own| codes[own].into()).collect();
        codes.chunks_exact(self.outputs()).map(frame).collect()
    }

    fn frame_done(&self, timing: &engine::Timing) -> Vec<u64> {
        timing.given.chunks(self.outputs()).filter_map(|frame| Some(frame.last()? - timing.first_taken)).collect()
    }

    fn simulated_ends(&self, frames: usize, stalls: Option<u64>) -> Vec<u64> {
        self.frame_done(&hwgen_sim::training::words(&self.trainer.engine, false, frames, &stalls_of(stalls)).1)
    }
}

fn infer(mut session: Session, frames: &[Ports]) -> Result<Exchange> {
    session.exchange_without_learning(&frames.iter().map(|ports| ports[0].clone()).collect_vec())
}

impl Accelerator for Training {
    type Request<'a> = Request<'a>;

    fn plan(Request { source, task, goal, top }: Request) -> Result<Self> {
        let mut trainer = match task {
            TaskRequest::Supervised(options, samples) => options.plan(source, samples, goal)?,
            TaskRequest::Agent(options) => options.plan(source, goal)?,
        };
        trainer.engine.name = top.clone().unwrap_or(trainer.engine.name);
        trainer.engine.top = top;
        Self::new(trainer, source.model.clone())
    }

    fn open(folder: &Folder) -> Result<Self> {
        if !matches!(folder.header.kind, Kind::Training | Kind::Ddpg) {
            let cause = format!("{} holds a design that does not learn", folder.path.display());
            return Err(Error::wrong_kind(cause, "build it with --train, or with `hwgen ddpg`"));
        }
        Self::new(folder.load::<stored::Design, _>(DESIGN)?, folder.model(SOURCE)?.into())
    }

    fn identity(&self) -> Identity {
        let engine = &self.trainer.engine;
        Identity {
            kind: if matches!(self.trainer.task, Task::Agent(_)) { Kind::Ddpg } else { Kind::Training },
            name: engine.name.clone(),
            top: engine.top(),
            technology: engine.technology,
            device: engine.device.clone(),
        }
    }

    fn host(&self) -> &Host {
        &self.host
    }

    fn figures(&self) -> Result<Figures> {
        let engine = &self.trainer.engine;
        let inference = engine.iteration(false);
        Ok(Figures {
            latency_cycles: inference.last_given - inference.first_taken,
            interval_cycles: inference.cycles,
            macs: inference.macs + engine.program.spared_macs,
            multipliers: engine.array.multipliers() as u64,
            resources: engine.resources,
            activity: energy::activity(engine),
        })
    }

    fn describe(&self, _: &Figures, _: Costs) -> Result<Views> {
        let details = report::details(&self.trainer);
        Ok(Views {
            page: page::sections(&self.trainer, &onnx::import(&self.source)?, &details),
            driver: driver::describe(&self.trainer, &details),
            details: Details::Training(details.into()),
        })
    }

    fn emit(&self) -> Result<Texts> {
        hwgen_hw::training::emit(&self.trainer.engine)
    }

    fn files(&self, _: &Sample) -> Result<Files> {
        let engine = &self.trainer.engine;
        let mut files = Files::from([files::json::<stored::Design, _>(DESIGN, &self.trainer)?]);
        let image = engine.external_image().into_iter().flat_map(|code| (code as u32).to_le_bytes());
        files.extend(engine.has_records_outside().then(|| (MEMORY.into(), image.collect())));
        Ok(files)
    }

    fn dump(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(dump::training(&self.trainer))
    }

    fn encoder(&self) -> Box<dyn Fn(&Frame) -> Ports + Send + Sync + '_> {
        Box::new(|frame| vec![session::inference_frame(&self.trainer.task, &frame.concat())])
    }

    fn ports(&self) -> [Vec<Port>; 2] {
        report::ports(&self.trainer).map(|port| {
            let words: usize = port.inference.iter().map(|field| field.elements).sum();
            vec![Port {
                name: port.name.into(),
                bits: port.width,
                beats: words.div_ceil(port.width / port.lane_bits as usize),
            }]
        })
    }

    fn sidebands(&self) -> Option<Sidebands> {
        Some(Sidebands { address_bits: Some(hwgen_hw::training::ADDRESS_BITS), has_busy: true, ..Sidebands::default() })
    }

    fn writes_before_frames(&self) -> Result<Vec<(u8, Vec<u32>)>> {
        Ok(vec![(program::Register::Learning as u8, vec![0])])
    }

    fn pack(&self, frames: &[Ports]) -> Vec<String> {
        let lanes = self.trainer.engine.port_lanes();
        let digits = PORT.bits() as usize / 4;
        let beat = |codes: &[i64]| {
            let words =
                (0..lanes).rev().map(|lane| format!("{:0digits$x}", codes.get(lane).map_or(0, |&code| code as u16)));
            words.chain(["\n".into()]).collect::<String>()
        };
        vec![frames.iter().flat_map(|ports| ports[0].chunks(lanes)).map(beat).collect()]
    }

    fn unpack(&self, beats: &[Vec<String>]) -> Option<Codes> {
        let code = |beat: &String| {
            Some(i64::from(u32::from_str_radix(beat, 16).ok()? as i32)).filter(|&code| WIDE.contains(code))
        };
        let codes = beats[0].iter().map(code).collect::<Option<Vec<_>>>()?;
        codes.len().is_multiple_of(self.outputs()).then(|| self.frames_of(&codes))
    }

    fn evaluator(&self, by_reference: bool) -> Result<Evaluator<'_>> {
        let backend = if by_reference { Backend::Reference } else { Backend::Cycle };
        let run = move |frames: &[Ports]| {
            let exchange = infer(Session::start(&self.trainer, backend, Stalls::none())?, frames)?;
            Ok(self.frames_of(&exchange.codes).into())
        };
        // Starting an engine fills all its memories, which only many frames are worth.
        Ok(Evaluator { grain: Some(256), macs: self.trainer.engine.iteration(false).macs, run: Box::new(run) })
    }

    fn time(&self, frames: usize, stalls: Option<u64>) -> Result<Option<Timing>> {
        Ok(Some(Timing { frame_done: self.simulated_ends(frames, stalls), profile: None }))
    }

    fn steady_interval(&self) -> Result<u64> {
        self.interval(&self.simulated_ends(3, None)).ok_or_else(|| Error::internal("the engine sends nothing"))
    }

    fn waves(&self, frames: &[Ports], stalls: Option<u64>) -> Result<Vec<Wave>> {
        Ok(hwgen_sim::training::waves(&self.trainer.engine, frames.len(), &stalls_of(stalls)))
    }

    fn run_verilog(&self, job: &Job) -> Result<Measured> {
        let backend = Backend::Verilog(job.simulator, job.rtl);
        let Exchange { codes, timing } =
            infer(Session::traced(&self.trainer, backend, stalls_of(job.stalls), job.waveform)?, job.frames)?;
        if codes.len() != job.frames.len() * self.outputs() {
            let cause = format!(
                "the Verilog sent {} values for {} frames of {}",
                codes.len(),
                job.frames.len(),
                self.outputs()
            );
            return Err(Error::mismatch(cause, super::findings::REBUILD));
        }
        let timing = timing.unwrap_or_default();
        Ok(Measured {
            values: self.frames_of(&codes).into(),
            frame_done: self.frame_done(&timing),
            transfers: vec![timing.given],
        })
    }

    fn check_resets(&self, job: &Job, seed: u64) -> Result<()> {
        resets::check(&self.trainer, job.rtl, &job.frames[0][0], seed)
    }

    fn affordable_frames(&self) -> [usize; 2] {
        VERIFIED_FRAMES
    }

    fn verify(&self, evidence: &Evidence, checks: &mut Checks) -> Result<()> {
        verify::check_learning(&self.trainer, evidence, checks)
    }
}
