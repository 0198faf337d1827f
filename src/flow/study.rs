//! The co-design study: one array and one memory, from a plain program of 16 bits to a pruned one, a step at a time.
//!
//! Every step is a program that the cycle simulator runs, on an engine with the abilities that it needs.

use super::codes;
use super::difference::Difference;
use super::source::Source;
use super::systolic::{self, Timed};
use super::trial::with_advice;
use crate::data::{self, Frame, Frames, Inputs};
use crate::format::Stored;
use crate::format::config::{Bits, Config, Prune};
use crate::format::report::Energy;
use crate::progress::with_spinner;
use hwgen_compiler::compress::Pruning;
use hwgen_compiler::cut::Cut;
use hwgen_compiler::ir::model::Model;
use hwgen_compiler::systolic::{Lowered, Options, Storage};
use hwgen_compiler::target::Goal;
use hwgen_compiler::target::energy::Costs;
use hwgen_compiler::{Context, Error, Result, lower, onnx};
use itertools::{Either, Itertools};
use rayon::prelude::*;
use serde::Serialize;
use std::path::Path;

/// With fewer inputs, half of them are too few to calibrate on.
const LEAST_TO_SHARE: usize = 4;

pub struct Request<'a> {
    pub model: &'a Path,
    pub cut: &'a Cut,
    pub inputs: Inputs<'a>,
    /// What the errors are measured against, in place of the model's own outputs.
    pub expected: Option<&'a Path>,
    /// For quantizing and for the refit. Without it, every other input is taken, and left out of the errors.
    pub calibration: Option<Inputs<'a>>,
    pub prune: Pruning,
    /// A step with a larger error does not count.
    pub max_error: f64,
    pub options: systolic::Options,
    pub goal: Goal,
    pub costs: Costs,
}

#[derive(Serialize)]
pub struct Step {
    pub name: String,
    /// Never: an engine runs each step.
    pub modelled: bool,
    pub latency_cycles: u64,
    pub frames_per_second: f64,
    pub energy: Energy,
    pub bytes_per_frame: u64,
    /// The program and the tensors in external memory.
    pub external_bytes: u64,
    pub rms_error: f64,
    /// Its error is within the limit.
    pub counted: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct Gain {
    pub speed_up: f64,
    /// A share of 1.
    pub energy_saved: f64,
}

/// Of the last step that counts.
#[derive(Serialize)]
pub struct Gains {
    pub step: String,
    pub over_16_bits: Gain,
    pub over_8_bits: Gain,
}

#[derive(Serialize)]
pub struct Study {
    pub steps: Vec<Step>,
    pub gains: Option<Gains>,
}

impl Step {
    pub fn over(&self, before: &Self) -> Gain {
        Gain {
            speed_up: before.latency_cycles as f64 / self.latency_cycles as f64,
            energy_saved: 1.0 - self.energy.total_pj as f64 / before.energy.total_pj.max(1) as f64,
        }
    }
}

struct Bench<'a> {
    request: &'a Request<'a>,
    source: &'a Source,
    calibration: Frames,
    inputs: Frames,
    wanted: Frames,
}

pub fn study(request: &Request) -> Result<Study> {
    let read = Source::read(request.model, request.cut).and_then(|source| Ok((source.import()?, source)));
    let (model, source) = read.map_err(|error| with_advice(error, request.model, request.cut))?;
    let [takes, gives] = model.signatures();
    let inputs = request.inputs.read(&takes)?;
    let expected = request.expected.map(|path| data::read_expected(path, &gives, inputs.len())).transpose()?;
    let shares = request.calibration.is_none() && inputs.len() >= LEAST_TO_SHARE;
    let part = |frames: Frames| -> (Frames, Frames) {
        let side = |(index, frame): (usize, Frame)| {
            if shares && index % 2 == 1 { Either::Right(frame) } else { Either::Left(frame) }
        };
        frames.into_iter().enumerate().partition_map(side)
    };
    let (inputs, others) = part(inputs);
    let calibration = request.calibration.map_or(Ok(others), |file| file.read(&takes))?;
    let wanted = match expected {
        Some(frames) => part(frames).0,
        None => with_spinner("Running the model", || {
            inputs.par_iter().map(|frame| model.run(&codes::slices(frame))).collect()
        }),
    };
    let bench = Bench { request, source: &source, calibration, inputs, wanted };
    let steps = with_spinner("Compiling", || bench.run(&model)).within(|| request.model.display())?;
    let gains = steps[1..].iter().rfind(|step| step.counted).map(|last| Gains {
        step: last.name.clone(),
        over_16_bits: last.over(&steps[0]),
        over_8_bits: last.over(&steps[1]),
    });
    Ok(Study { steps, gains })
}

impl Bench<'_> {
    fn compressed(&self, bits: u32, prune: Option<Pruning>) -> Result<Model> {
        if self.calibration.is_empty() {
            return Err(Error::bad_setting(
                "a float model needs calibration data",
                "give frames of real data with --calibrate",
            ));
        }
        let config = Config { bits: Some(Bits(bits)), prune: prune.map(Prune), ..Config::default() };
        onnx::import(self.source.quantize(&self.calibration, None, &config.systolic_request(), None)?.quantized())
    }

    fn run(&self, model: &Model) -> Result<Vec<Step>> {
        let full = Options::default();
        let plain = Options { fuse: false, keep: false, pack: false, ..full };
        // A quantized model keeps its own values, and holds them in 16 bits.
        let is_float = lower::lower_with_external_tables(model).is_err();
        let [wide, narrow] = [16, 8].map(|bits| is_float.then(|| self.compressed(bits, None)).transpose());
        let (wide, narrow) = (wide?, narrow?);
        let mut steps =
            self.steps(wide.as_ref().unwrap_or(model), Storage::Wide, false, &[("baseline, 16 bits", plain)])?;
        let schedules = [
            ("8-bit tensors", plain),
            ("fusion", Options { fuse: true, ..plain }),
            ("tensors kept on chip", Options { pack: false, ..full }),
        ];
        steps.extend(self.steps(narrow.as_ref().unwrap_or(model), Storage::Narrowest, false, &schedules)?);
        if self.calibration.is_empty() {
            log::warn!(
                "the step that prunes is left out\n  help: give --calibrate, or at least {LEAST_TO_SHARE} frames"
            );
            return Ok(steps);
        }
        let prune = self.request.prune;
        let is_sparse = matches!(prune, Pruning::Pattern { .. });
        let name = format!("pruned {prune}, refitted");
        steps.extend(self.steps(&self.compressed(8, Some(prune))?, Storage::Narrowest, is_sparse, &[(&name, full)])?);
        Ok(steps)
    }

    fn steps(&self, model: &Model, storage: Storage, is_sparse: bool, steps: &[(&str, Options)]) -> Result<Vec<Step>> {
        let Request { options, goal, costs, max_error, .. } = *self.request;
        let (graph, host) = lower::lower_with_external_tables(model)?;
        let wide = options.wide || storage == Storage::Wide;
        let options = systolic::Options { wide, sparse: options.sparse || is_sparse, ..options };
        let engine = options.engine(goal)?;
        let engine = if wide { engine } else { options.wider_engine(&graph, &engine, goal)?.unwrap_or(engine) };
        let bus = options.bus(&engine)?;
        let lowered = Lowered::with_storage(&graph, &host, model.macs(), &engine, storage)?;
        let frames = codes::encode(&host, &self.inputs);
        let step = |&(name, options): &(&str, Options)| {
            let timed = Timed::new(lowered.schedule(bus, options)?)?;
            let outputs = codes::decode(&host, &timed.simulator()(&frames)?);
            let rms_error = Difference::between(&outputs, &self.wanted, &host.outputs()).rms_error;
            Ok(Step {
                name: name.into(),
                modelled: false,
                latency_cycles: timed.trace.cycles,
                frames_per_second: engine.technology.clock_mhz * 1e6 / timed.interval() as f64,
                energy: Stored::store(&costs.energy(timed.trace.activity)),
                bytes_per_frame: timed.trace.bytes_moved(),
                external_bytes: timed.design.region_bytes().iter().sum::<usize>() as u64,
                rms_error,
                counted: rms_error <= max_error,
            })
        };
        steps.iter().map(step).collect()
    }
}
