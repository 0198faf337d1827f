//! The systolic machine: an engine, and one model's program for it.

mod driver;
mod options;
mod page;
mod report;
mod resets;
mod timed;

pub use options::{Options, engine};
pub use timed::Timed;

use super::accelerator::*;
use super::codes::{Codes, Ports};
use super::reference::Reference;
use crate::format::Folder;
use crate::format::design::systolic as stored;
use crate::format::files::{self, DESIGN, Files, PROGRAM, Texts};
use crate::format::report::{Details, Kind};
use hwgen_compiler::ir::host::Host;
use hwgen_compiler::ir::model::Model;
use hwgen_compiler::systolic::{Design, Engine, Lowered, isa};
use hwgen_compiler::target::Goal;
use hwgen_compiler::target::energy::Costs;
use hwgen_compiler::{Error, Result, dump, lower};
use hwgen_sim::waves::Wave;
use hwgen_testbenches::systolic::{from_hex, to_hex};

pub struct Systolic {
    pub timed: Timed,
    reference: Reference,
}

pub struct Request<'a> {
    pub model: &'a Model,
    pub engine: &'a Engine,
    /// What a new engine was made for. It is made again as a wide one if the model needs that.
    pub goal: Option<Goal>,
    pub options: &'a Options,
}

impl Accelerator for Systolic {
    type Request<'a> = Request<'a>;

    fn plan(Request { model, engine, goal, options }: Request) -> Result<Self> {
        let (graph, host) = lower::lower_with_external_tables(model)?;
        let wider = goal.filter(|_| !engine.wide).map(|goal| options.wider_engine(&graph, engine, goal));
        let wider = wider.transpose()?.flatten();
        let engine = &wider.map_or_else(|| engine.clone(), |wider| Engine { top: engine.top.clone(), ..wider });
        let timed = options.schedule(&Lowered::new(&graph, &host, model.macs(), engine)?, options.bus(engine)?)?;
        Ok(Self { timed, reference: Reference::Lowered(graph) })
    }

    fn open(folder: &Folder) -> Result<Self> {
        let design = Design { image: folder.read(PROGRAM)?, ..folder.load::<stored::Design, _>(DESIGN)? };
        if design.engine.version > isa::VERSION {
            let cause = format!(
                "{} has an engine of version {}, and this hwgen knows those up to {}",
                folder.path.display(),
                design.engine.version,
                isa::VERSION
            );
            return Err(Error::newer_format(cause, "use a newer hwgen, or build the design again"));
        }
        Ok(Self { timed: Timed::new(design)?, reference: Reference::stored(folder) })
    }

    fn identity(&self) -> Identity {
        let engine = &self.timed.design.engine;
        Identity {
            kind: Kind::Systolic,
            name: engine.name().into(),
            top: engine.top(),
            technology: engine.technology,
            device: engine.device.clone(),
        }
    }

    fn host(&self) -> &Host {
        &self.timed.design.host
    }

    fn figures(&self) -> Result<Figures> {
        let Timed { design, trace } = &self.timed;
        Ok(Figures {
            latency_cycles: trace.cycles,
            interval_cycles: self.timed.interval(),
            macs: design.macs,
            multipliers: design.engine.tile_bytes() as u64,
            resources: design.engine.resources,
            activity: trace.activity.map(|count| count / design.batch as u64),
        })
    }

    fn describe(&self, figures: &Figures, costs: Costs) -> Result<Views> {
        let details = report::details(&self.timed, self.reference.graph()?, costs);
        Ok(Views {
            page: page::sections(&self.timed, self.reference.graph()?, &details, figures),
            driver: driver::describe(&self.timed.design),
            details: Details::Systolic(details.into()),
        })
    }

    fn emit(&self) -> Result<Texts> {
        hwgen_hw::systolic::emit(&self.timed.design.engine)
    }

    fn files(&self, _: &Sample) -> Result<Files> {
        let design = &self.timed.design;
        let program = (PROGRAM.into(), design.image.clone());
        Ok(Files::from([files::json::<stored::Design, _>(DESIGN, design)?, self.reference.file()?, program]))
    }

    fn dump(&self) -> Result<Vec<(&'static str, String)>> {
        Ok([self.reference.dump()?].into_iter().chain(dump::systolic(&self.timed.design)).collect())
    }

    fn ports(&self) -> [Vec<Port>; 2] {
        let design = &self.timed.design;
        let word = design.engine.word_bytes();
        [("input", design.input_bytes), ("output", design.output_bytes)]
            .map(|(name, bytes)| vec![Port { name: name.into(), bits: 8 * word, beats: bytes / word }])
    }

    fn pack(&self, frames: &[Ports]) -> Vec<String> {
        vec![to_hex(&self.timed.pack(frames), self.timed.design.engine.word_bytes())]
    }

    fn unpack(&self, beats: &[Vec<String>]) -> Option<Codes> {
        let bytes = from_hex(&beats[0].join("\n"), self.timed.design.engine.word_bytes()).ok()?;
        Some(self.timed.unpack(&bytes, usize::MAX))
    }

    fn evaluator(&self, by_reference: bool) -> Result<Evaluator<'_>> {
        if by_reference {
            return self.reference.evaluator();
        }
        let design = &self.timed.design;
        let run = self.timed.simulator();
        Ok(Evaluator {
            grain: Some(design.batch),
            macs: design.macs,
            run: Box::new(move |frames| Ok(run(frames)?.into())),
        })
    }

    fn time(&self, frames: usize, stalls: Option<u64>) -> Result<Option<Timing>> {
        Ok(stalls.is_none().then(|| Timing {
            frame_done: self.timed.trace.frame_done(self.timed.design.batch, frames),
            profile: Some(Profile::Layers(report::layers(&self.timed))),
        }))
    }

    /// The frames of a batch end together.
    fn interval(&self, frame_done: &[u64]) -> Option<u64> {
        Some(frame_done.last()?.div_ceil(frame_done.len().next_multiple_of(self.timed.design.batch) as u64))
    }

    fn steady_interval(&self) -> Result<u64> {
        Ok(self.timed.interval())
    }

    fn waves(&self, _: &[Ports], _: Option<u64>) -> Result<Vec<Wave>> {
        Ok(self.timed.trace.waves(&self.timed.design))
    }

    fn run_verilog(&self, job: &Job) -> Result<Measured> {
        let (outputs, frame_done) =
            self.timed.run_verilog(job.simulator, job.rtl, job.frames, job.stalls, job.waveform)?;
        Ok(Measured { values: outputs.into(), frame_done, transfers: Vec::new() })
    }

    fn check_resets(&self, job: &Job, seed: u64) -> Result<()> {
        resets::check(&self.timed, job, &self.evaluator(true)?, seed)
    }

    fn affordable_frames(&self) -> [usize; 2] {
        [(RTL_CYCLES / 2 / self.timed.interval()).max(1) as usize, 1]
    }
}
