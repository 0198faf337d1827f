use super::Model;
use super::error::Error;
use super::frames::{Frame, Sample, Tensor};
use crate::data;
use crate::flow::simulate::{self, Stream};
use crate::flow::training::Training;
use crate::flow::training::train::{self, Experience};
use crate::flow::verify::{self, Given};
use crate::flow::{self, Accelerator, Backend, Built, Source};
use crate::format;
use crate::format::files::{Files, REPORT};
use crate::format::report::Header;
use hwgen_compiler::training::Task;
use std::fmt;
use std::path::Path;

/// Hardware for one model.
pub struct Design {
    machine: Box<dyn Accelerator>,
    header: Header,
    files: Files,
}

// Nothing in a design changes after it is made, but for what is worked out once and kept.
impl std::panic::UnwindSafe for Design {}
impl std::panic::RefUnwindSafe for Design {}

/// What the hardware gives, in every bit and every cycle.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Simulation {
    /// One for each input frame.
    pub outputs: Vec<Frame>,
    /// For each frame, the clock edges from the first frame's first input beat to its own last output beat.
    pub frame_done_cycles: Vec<u64>,
}

/// What `hwgen verify` finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verification {
    /// None if the design passed.
    pub failures: Vec<Error>,
    /// The tables that the command prints.
    pub text: String,
}

impl fmt::Debug for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Design").field("top", &self.header.top).finish_non_exhaustive()
    }
}

impl Design {
    pub(super) fn of(Built { machine, report, files }: Built) -> Self {
        Self { machine, header: report.header, files }
    }

    /// Reads a design folder of any kind, from this release or an earlier one.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let flow::Design { folder, machine } = flow::Design::open(folder.as_ref()).map_err(Error)?;
        Ok(Self { machine, files: folder.read_all().map_err(Error)?, header: folder.header })
    }

    /// The tensors of an input frame, in order.
    pub fn inputs(&self) -> Vec<Tensor> {
        Tensor::all(&self.machine.host().inputs)
    }

    /// The tensors of an output frame, in order.
    pub fn outputs(&self) -> Vec<Tensor> {
        Tensor::all(&self.machine.host().outputs())
    }

    /// From a frame's first input beat to its last output beat, with no stalls.
    pub fn latency_cycles(&self) -> u64 {
        self.header.latency_cycles
    }

    /// From one frame's end to the next, in the steady state.
    pub fn interval_cycles(&self) -> u64 {
        self.header.interval_cycles
    }

    /// The text of `report.json`.
    pub fn report(&self) -> String {
        self.files.get(REPORT).map(|bytes| String::from_utf8_lossy(bytes).into()).unwrap_or_default()
    }

    /// Runs frames through the cycle simulator, with input always offered and output always taken.
    pub fn simulate(&self, frames: &[Frame]) -> Result<Simulation, Error> {
        data::check_frames(frames, &self.machine.host().inputs).map_err(Error)?;
        let mut outputs = Vec::new();
        let stream = Stream {
            frames: frames.len(),
            read: &|range| Ok(frames[range].into()),
            write: &mut |frames| {
                outputs.extend(frames);
                Ok(())
            },
        };
        let cycles = simulate::run(&*self.machine, Backend::Cycle, None, stream).map_err(Error)?.cycles;
        Ok(Simulation { outputs, frame_done_cycles: cycles.map(|cycles| cycles.frame_done_cycles).unwrap_or_default() })
    }

    /// Checks the model, the reference, the cycle simulator and the Verilog against each other, as `hwgen verify` does: on
    /// these frames, or on seeded ones if there are none. It needs Verilator.
    pub fn verify(&self, frames: &[Frame]) -> Result<Verification, Error> {
        let given = if frames.is_empty() { Given::Nothing } else { Given::Frames(frames) };
        let request = verify::Request { given, tolerance: verify::TOLERANCE, rtl_frames: None, seed: 1 };
        let findings = self.on_disk(|design| verify::verify(design, &request))?;
        Ok(Verification { text: findings.to_string(), failures: findings.failures.into_iter().map(Error).collect() })
    }

    /// Trains from the built weights in the cycle simulator, and returns the model with the weights that it learnt.
    pub fn train(&self, samples: &[Sample], epochs: u64) -> Result<Model, Error> {
        let model = self.on_disk(|design| {
            let machine = Training::open(&design.folder)?;
            let samples = match &machine.trainer.task {
                Task::Supervised(task) => Sample::checked(samples, &task.signatures(), &task.losses())?,
                Task::Agent(_) => Vec::new(),
            };
            let request = train::Request { epochs: Some(epochs), ..Default::default() };
            Ok(train::train(&machine, Backend::Cycle, Experience::Samples(&samples), &request, &mut |_| ())?.model)
        })?;
        Model::of(Source::new(self.machine.identity().name.as_ref(), model))
    }

    /// Writes a design folder, with the Verilog in `rtl/`, as `hwgen build` does. It replaces an earlier one.
    pub fn emit(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        format::write_folder(folder.as_ref(), &self.files, &[]).map_err(Error)
    }

    fn on_disk<T>(&self, work: impl FnOnce(&flow::Design) -> hwgen_compiler::Result<T>) -> Result<T, Error> {
        let failed = |error| Error(hwgen_compiler::Error::io("create a folder in", &std::env::temp_dir(), error));
        let scratch = tempfile::tempdir().map_err(failed)?;
        self.emit(scratch.path())?;
        flow::Design::open(scratch.path()).and_then(|design| work(&design)).map_err(Error)
    }
}
