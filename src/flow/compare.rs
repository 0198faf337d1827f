//! Trains one classifier with every optimizer, in both its forms, to compare their accuracy and cost.

use super::accelerator::{Accelerator, Backend};
use super::source::Source;
use super::training::epochs::Epochs;
use super::training::{self, EngineOptions, Session, SupervisedOptions, TaskRequest, Training};
use crate::data::{Inputs, samples};
use crate::format::Stored;
use crate::format::design::{optimizer, target::Resources};
use crate::plot::lines::{self, Line, Panel};
use crate::{atomic, progress};
use hwgen_compiler::cut::Cut;
use hwgen_compiler::optimizer::{Kind, Settings};
use hwgen_compiler::target::energy::Costs;
use hwgen_compiler::target::{Goal, Stalls};
use hwgen_compiler::training::program::Sample;
use hwgen_compiler::training::{Task, energy};
use hwgen_compiler::{Context, Error, Result};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Powers of two, so that both forms of an optimizer take the same rate. In the order of [`Kind::ALL`].
const RATE_EXPONENTS: [i32; 7] = [-4, -6, -6, -10, -9, -9, -9];

pub struct Request<'a> {
    pub model: &'a Path,
    pub cut: &'a Cut,
    pub data: Inputs<'a>,
    pub test: Inputs<'a>,
    /// But for the optimizer. With a bandwidth, each is also built with its state in external memory.
    pub options: SupervisedOptions,
    pub goal: Goal,
    pub costs: Costs,
    pub epochs: u64,
    /// Until this accuracy is reached, it is tested every so many steps.
    pub accuracy: f64,
    pub test_every: u64,
    pub rates: &'a [(Kind, f64)],
    pub shuffle: bool,
    pub seed: u64,
    pub plot: &'a Path,
    /// What `adapters/pytorch_baseline.py` measured.
    pub pytorch: Option<&'a Path>,
}

/// Its keys are those of `compare --json`.
#[derive(Serialize)]
pub struct Comparison {
    pub target_accuracy: f64,
    pub optimizers: Vec<Row>,
    pub pytorch: Vec<Baseline>,
}

/// One run of the same training in PyTorch.
#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub optimizer: optimizer::Kind,
    pub hardware: String,
    pub lr: f64,
    pub batch: usize,
    pub target_accuracy: f64,
    pub accuracy: f64,
    pub steps_to_accuracy: Option<u64>,
    pub seconds_per_step: f64,
    pub seconds_to_accuracy: Option<f64>,
}

/// The update lanes with their records, apart from the rest of the engine.
#[derive(Serialize)]
pub struct UpdateUnit {
    pub lanes: usize,
    pub resources: Resources,
    pub external_bytes_per_update: u64,
    pub energy_per_update_pj: u64,
    /// Of the whole engine.
    pub cycles_per_update: u64,
}

#[derive(Serialize)]
pub struct Row {
    pub optimizer: optimizer::Kind,
    pub simplified: bool,
    pub lr: f64,
    pub accuracy: f64,
    pub steps_to_accuracy: Option<u64>,
    pub cycles_to_accuracy: Option<u64>,
    pub state_bits_per_parameter: u32,
    pub bytes_moved_per_update: u64,
    pub energy_per_update_pj: u64,
    pub resources: Resources,
    pub seconds_per_step: f64,
    pub seconds_to_accuracy: Option<f64>,
    pub update_unit: UpdateUnit,
    /// The same with its state in external memory.
    pub update_unit_outside: Option<UpdateUnit>,
    /// After so many steps, the accuracy.
    pub curve: Vec<(u64, f64)>,
}

pub fn compare(request: &Request) -> Result<Comparison> {
    atomic::check_outputs(
        [request.plot],
        [request.model, request.data.path, request.test.path].into_iter().chain(request.pytorch),
    )?;
    let pytorch = request.pytorch.map(|path| request.baselines(path)).transpose()?.unwrap_or_default();
    let source = Source::read_to_train(request.model, request.cut)?;
    let network = request.options.network(&source)?;
    let (options, samples) = request.options.read(&network, request.data)?;
    let columns = request.data.headers(|| Ok(network.model.signatures()[0].clone()))?;
    let alike = request.test.scaling.clone().calibrated_on(columns);
    let signatures = network.model.signatures();
    let test = samples::read(alike.of(request.test.path), &signatures, &options.losses(network.logits.len()))?;
    let forms = Kind::ALL.into_iter().cartesian_product([false, true]).collect_vec();
    let bar = progress::bar(forms.len() as u64);
    let rows = forms.into_par_iter().with_max_len(1).map(|(kind, simplified)| {
        let optimizer = Settings { lr: request.rate(kind), simplified, ..Settings::new(kind) };
        let plan = |engine: EngineOptions, goal: Goal| {
            let options = SupervisedOptions { optimizer, engine, ..options.clone() };
            let task = TaskRequest::Supervised(&options, &samples);
            Training::plan(training::Request { source: &source, task, goal, top: None }).within(|| kind.name())
        };
        // All get the same lanes, or their update units would not compare.
        let given =
            EngineOptions { update_lanes: request.options.engine.update_lanes.or(Some(1)), ..request.options.engine };
        let machine = plan(EngineOptions { bandwidth: None, memory_latency: None, ..given }, request.goal)?;
        let multipliers = Some(machine.trainer.engine.array.multipliers().max(2) as u64);
        let unbounded = Goal { multipliers, device: None, cycles: None, ..request.goal };
        let outside = given.bandwidth.or(given.memory_latency).map(|_| plan(given, unbounded)).transpose()?;
        let row = request.train(&machine, &samples, &test).inspect(|_| bar.inc(1))?;
        Ok(Row { update_unit_outside: outside.map(|machine| request.update_unit(&machine)), ..row })
    });
    let rows: Vec<Row> = rows.collect::<Result<_>>()?;
    bar.finish_and_clear();
    let line = |row: &Row| Line {
        name: if row.simplified { String::new() } else { row.optimizer.load().name().into() },
        colour: row.optimizer as usize,
        dashed: row.simplified,
        points: row.curve.iter().map(|&(steps, accuracy)| (steps as f64, accuracy)).collect(),
    };
    let panel =
        Panel { across: "steps (dashed: simplified)", up: "test accuracy", lines: rows.iter().map(line).collect() };
    lines::write(request.plot, &[panel])?;
    Ok(Comparison { target_accuracy: request.accuracy, optimizers: rows, pytorch })
}

impl Request<'_> {
    fn rate(&self, kind: Kind) -> f64 {
        let given = self.rates.iter().rfind(|(own, _)| *own == kind);
        given.map_or(2f64.powi(RATE_EXPONENTS[kind as usize]), |(_, rate)| *rate)
    }

    fn baselines(&self, path: &Path) -> Result<Vec<Baseline>> {
        const CURE: &str = "write it with adapters/pytorch_baseline.py, with this run's --lr, --batch and --accuracy";
        let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
        let baselines: Vec<Baseline> = serde_json::from_slice(&bytes)
            .map_err(|error| Error::bad_data(format!("{} holds no PyTorch runs: {error}", path.display()), CURE))?;
        let batch = self.options.batch.unwrap_or(training::USUAL_BATCH);
        let differs = |each: &Baseline| {
            (each.lr, each.batch, each.target_accuracy) != (self.rate(each.optimizer.load()), batch, self.accuracy)
        };
        if baselines.iter().any(differs) {
            return Err(Error::bad_data(format!("{} holds runs with other settings", path.display()), CURE));
        }
        Ok(baselines)
    }

    fn update_unit(&self, machine: &Training) -> UpdateUnit {
        let engine = &machine.trainer.engine;
        let traffic = engine.traffic();
        UpdateUnit {
            lanes: engine.array.update_lanes,
            resources: Stored::store(&engine.updater.unwrap_or_default()),
            external_bytes_per_update: traffic.total() - traffic.activations,
            energy_per_update_pj: self.costs.energy(energy::updater_activity(engine)).total_pj,
            cycles_per_update: engine.iteration(true).cycles,
        }
    }

    fn train(&self, machine: &Training, samples: &[Sample], test: &[Sample]) -> Result<Row> {
        let trainer = &machine.trainer;
        let Task::Supervised(task) = &trainer.task else { return Err(Error::internal("an agent is compared")) };
        let mut session = Session::start(trainer, Backend::Cycle, Stalls::none())?;
        let mut epochs = Epochs::new(task, samples, trainer.batch(), false)?;
        session.seed(self.seed)?;
        session.progress.shuffle = self.shuffle;
        let mut reached = None;
        let mut curve = Vec::new();
        for step in 1..=self.epochs * epochs.steps_per_epoch() {
            epochs.step(&mut session)?;
            if step % epochs.steps_per_epoch() == 0 || reached.is_none() && step % self.test_every == 0 {
                let no_classes =
                    || Error::bad_data("the data has no classes, so there is no accuracy to compare", "give `labels`");
                let accuracy = epochs.test(&mut session, test)?.accuracy.ok_or_else(no_classes)?;
                reached = reached.or(session.cycles.filter(|_| accuracy >= self.accuracy).map(|cycles| (step, cycles)));
                curve.push((step, accuracy));
            }
        }
        let figures = machine.figures()?;
        let details = training::details(trainer);
        let (steps_to_accuracy, cycles_to_accuracy) = reached.unzip();
        Ok(Row {
            optimizer: Stored::store(&trainer.optimizer.kind),
            simplified: trainer.optimizer.simplified,
            lr: trainer.optimizer.as_built().0.lr,
            accuracy: curve.last().map_or(0.0, |(_, accuracy)| *accuracy),
            steps_to_accuracy,
            cycles_to_accuracy,
            state_bits_per_parameter: details.optimizer.state_bits_per_parameter,
            bytes_moved_per_update: details.bytes_moved_per_update,
            energy_per_update_pj: self.costs.energy(figures.activity).total_pj,
            resources: Stored::store(&figures.resources),
            seconds_per_step: details.updates_per_second.recip(),
            seconds_to_accuracy: steps_to_accuracy.map(|steps| steps as f64 / details.updates_per_second),
            update_unit: self.update_unit(machine),
            update_unit_outside: None,
            curve,
        })
    }
}
