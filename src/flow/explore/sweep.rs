//! Sweeps the ways to build a model. Every point is a whole build but for its files, so its figures are that build's.

use crate::data::Frames;
use crate::flow::accelerator::{Accelerator, Architecture};
use crate::flow::streaming::{self, Streaming};
use crate::flow::systolic::{self, Systolic};
use crate::format::Stored;
use crate::format::config::{Bits, Config, Prune};
use crate::format::design::target::Resources;
use hwgen_compiler::compress::{Pruning, compress};
use hwgen_compiler::onnx::{self, proto::ModelProto};
use hwgen_compiler::systolic::Engine;
use hwgen_compiler::target::energy::Costs;
use hwgen_compiler::target::{Device, Goal};
use hwgen_compiler::{Error, Result};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use std::ops::Range;

const LIKELY_MULTIPLIERS: u64 = 256;
const SIDES: [usize; 5] = [4, 8, 16, 32, 64];

/// A width and a way to prune. With no width, the model is taken as it is.
#[derive(Clone, Copy, Default)]
pub struct Form {
    pub bits: Option<Bits>,
    pub prune: Option<Pruning>,
}

pub struct Sweep<'a> {
    pub source: &'a ModelProto,
    pub calibration: &'a Frames,
    pub forms: &'a [Form],
    pub architectures: &'a [Architecture],
    pub device: Device,
    pub goal: Goal,
    pub costs: Costs,
    pub progress: &'a indicatif::ProgressBar,
}

#[derive(Clone, Serialize)]
pub struct Point {
    pub architecture: Architecture,
    pub bits: Option<Bits>,
    pub prune: Option<Prune>,
    pub multipliers: u64,
    pub frames_per_second: f64,
    pub interval_cycles: u64,
    pub latency_cycles: u64,
    pub resources: Resources,
    /// Of whichever resource the design takes the most.
    pub share_of_part: f64,
    pub energy_pj: u64,
    /// Against the model as given.
    pub error: f64,
    /// Those of `build` that set it apart.
    #[serde(skip)]
    pub flags: Vec<String>,
}

/// A form, applied.
struct Variant<'a> {
    form: Form,
    model: &'a ModelProto,
    error: f64,
}

impl Form {
    pub fn flags(self) -> Vec<String> {
        let flags = [
            ("--bits", self.bits.map(|bits| bits.0.to_string())),
            ("--prune", self.prune.map(|prune| prune.to_string())),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten().collect()
    }
}

impl Point {
    fn costs(&self) -> [f64; 5] {
        [self.interval_cycles as f64, self.latency_cycles as f64, self.share_of_part, self.energy_pj as f64, self.error]
    }

    pub fn beats(&self, other: &Self) -> bool {
        self.costs() != other.costs() && self.costs().iter().zip(other.costs()).all(|(own, other)| *own <= other)
    }
}

/// What could not be built, and why.
pub type Refusal = (String, Error);

impl Sweep<'_> {
    /// The designs from the slowest to the fastest, and the forms and architectures that gave none.
    pub fn run(&self) -> (Vec<Point>, Vec<Refusal>) {
        let sides = SIDES.into_par_iter().filter(|side| {
            self.architectures.contains(&Architecture::Systolic) && side * side <= 4 * self.device.dsp.max(4) as usize
        });
        let engines: Vec<_> = sides
            .map(|side| systolic::Options { array: Some([side; 2]), ..Default::default() }.engine(self.goal))
            .collect();
        let outcomes = self.forms.par_iter().with_max_len(1).flat_map(|&form| self.of_form(form, &engines));
        let (points, refusals): (Vec<Vec<Point>>, _) = outcomes.collect::<Vec<_>>().into_iter().partition_result();
        let points = points.concat().into_iter().unique_by(|point| point.costs().map(f64::to_bits));
        (points.sorted_by_key(|point| std::cmp::Reverse(point.interval_cycles)).collect(), refusals)
    }

    fn of_form(&self, form: Form, engines: &[Result<Engine>]) -> Vec<std::result::Result<Vec<Point>, Refusal>> {
        let refusal = |what: &str, error| ([vec![what.into()], form.flags()].concat().join(" "), error);
        let of_architecture = |&architecture: &Architecture| {
            let config = Config { bits: form.bits, prune: form.prune.map(Prune), ..Config::default() };
            let request =
                if architecture == Architecture::Systolic { config.systolic_request() } else { config.request() };
            let compressed = form.bits.map(|_| compress(self.source, self.calibration, None, &request));
            let compressed = compressed.transpose().map_err(|error| refusal("quantizing", error))?;
            let variant = compressed.as_ref().map_or(Variant { form, model: self.source, error: 0.0 }, |own| Variant {
                form,
                model: &own.model,
                error: own.summary.error,
            });
            match architecture {
                Architecture::Streaming => self.foldings(&variant).map_err(|error| refusal("streaming", error)),
                Architecture::Systolic => self.arrays(&variant, engines).map_err(|error| refusal("systolic", error)),
            }
        };
        // The array is as wide whatever the model is.
        let suits = |own: &&Architecture| **own == Architecture::Streaming || form.bits.is_none_or(|bits| bits.0 == 8);
        let mut outcomes: Vec<_> = self.architectures.par_iter().filter(suits).map(of_architecture).collect();
        outcomes.dedup_by(|a, b| matches!((a, b), (Err((a, _)), Err((b, _))) if a == b));
        outcomes
    }

    /// The fastest design that fits, and one for each power of two of multipliers below that.
    fn foldings(&self, variant: &Variant) -> Result<Vec<Point>> {
        let fold = |multipliers: Option<u64>| {
            let goal = Goal { multipliers, ..self.goal };
            let request = streaming::Request::Model {
                model: variant.model,
                name: "explored",
                goal,
                options: &Default::default(),
            };
            let flags = multipliers.iter().flat_map(|most| ["--multipliers".into(), most.to_string()]).collect();
            self.point(variant, Architecture::Streaming, &Streaming::plan(request)?, flags)
        };
        // The least of these are too few for one multiplier in each layer.
        let each = |powers: Range<u32>| -> Vec<_> {
            powers.into_par_iter().with_max_len(1).map(|power| fold(Some(1 << power)).ok()).collect()
        };
        // The search for the fastest leaves cores idle, so the designs that are likely below it do not wait.
        let likely = self.device.dsp.clamp(2, LIKELY_MULTIPLIERS).ilog2() + 1;
        let (fastest, small) = rayon::join(|| fold(None), || each(1..likely));
        let fastest = fastest?;
        let end = fastest.multipliers.max(2).next_power_of_two().ilog2();
        Ok(small.into_iter().take(end as usize - 1).chain(each(likely..end)).flatten().chain([fastest]).collect())
    }

    fn arrays(&self, variant: &Variant, engines: &[Result<Engine>]) -> Result<Vec<Point>> {
        let model = onnx::import(variant.model)?;
        let run = |engine: &Result<Engine>| {
            let engine = engine.as_ref().map_err(Clone::clone)?;
            let machine = Systolic::plan(systolic::Request {
                model: &model,
                engine,
                goal: Some(self.goal),
                options: &Default::default(),
            })?;
            let flags = ["--arch", "systolic", "--array", &format!("{0}x{0}", engine.rows)].map(Into::into).into();
            self.point(variant, Architecture::Systolic, &machine, flags)
        };
        let (points, errors): (Vec<_>, Vec<Error>) =
            engines.par_iter().map(run).collect::<Vec<_>>().into_iter().partition_result();
        errors.into_iter().next().filter(|_| points.is_empty()).map_or(Ok(points), Err)
    }

    fn point(
        &self,
        variant: &Variant,
        architecture: Architecture,
        machine: &dyn Accelerator,
        flags: Vec<String>,
    ) -> Result<Point> {
        let figures = machine.figures()?;
        self.progress.inc(1);
        Ok(Point {
            architecture,
            bits: variant.form.bits,
            prune: variant.form.prune.map(Prune),
            multipliers: figures.multipliers,
            frames_per_second: self.goal.technology.clock_mhz * 1e6 / figures.interval_cycles as f64,
            interval_cycles: figures.interval_cycles,
            latency_cycles: figures.latency_cycles,
            resources: Stored::store(&figures.resources),
            share_of_part: self.device.largest_share(figures.resources),
            energy_pj: self.costs.energy(figures.activity).total_pj,
            error: variant.error,
            flags: [variant.form.flags(), flags].concat(),
        })
    }
}
