//! A whole run of training, from the built weights or a checkpoint.

use super::Training;
use super::connected::Connected;
use super::environment::Environment;
use super::episodes::Episodes;
use super::epochs::{Epochs, divergence, mean};
use super::options::AgentRegisters;
use super::session::{Saturation, Session};
use crate::data::{Inputs, Teacher, samples};
use crate::flow::accelerator::{Ran, Venue};
use crate::format::Folder;
use crate::format::checkpoint::Schedule;
use crate::plot::lines::{self, Panel};
use crate::tables::{count, label};
use crate::{atomic, progress};
use hwgen_compiler::onnx::proto::{Message, ModelProto};
use hwgen_compiler::target::Stalls;
use hwgen_compiler::training::Task;
use hwgen_compiler::training::program::{Agent, Register, Sample, Supervised};
use hwgen_compiler::{Error, Result, onnx};
use serde::Serialize;
use std::path::Path;
use std::time::{Duration, Instant};

const USUAL_AGENT_STEPS: u64 = 15_000;
/// Checkpoints come at the end of an epoch or an episode, but no closer than this, nor than so many times what one takes.
const CHECKPOINT_GAP: Duration = Duration::from_secs(1);
const CHECKPOINT_COSTS: u32 = 10;
const PLOTTED_POINTS: usize = 400;
const NAMED_SITES: usize = 3;

/// What a design learns from.
pub enum Experience<'a> {
    /// A teacher's answers take the place of those in `data`.
    Files {
        data: Inputs<'a>,
        test: Option<Inputs<'a>>,
        teacher: Option<&'a Path>,
    },
    Samples(&'a [Sample]),
    Environment(&'a mut dyn Environment),
}

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    /// So many more passes over the data, unless `steps` is given.
    pub epochs: Option<u64>,
    /// So many more batches, or steps of the environment.
    pub steps: Option<u64>,
    pub shuffle: bool,
    pub last_batch: bool,
    pub schedule: Option<Schedule>,
    pub seed: Option<u64>,
    pub lr: Option<f64>,
    pub registers: AgentRegisters,
    pub resume: Option<&'a Path>,
    pub checkpoint: Option<&'a Path>,
    pub export: Option<&'a Path>,
    pub plot: Option<&'a Path>,
}

/// The end of an epoch or an episode.
pub enum Milestone {
    Epoch(Epoch),
    Episode { number: usize, step: u64, total_reward: f64 },
}

#[derive(Clone, Copy, Serialize)]
pub struct Epoch {
    pub epoch: f64,
    pub loss: f32,
    pub test_loss: Option<f64>,
    pub test_accuracy: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum History {
    Epochs(Vec<Epoch>),
    Returns(Vec<f64>),
}

/// Its keys are those of `train --json`.
#[derive(Serialize)]
pub struct Trained {
    pub engine: Ran,
    pub steps: u64,
    pub updates: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    #[serde(flatten)]
    pub history: History,
    pub saturations: Vec<Saturation>,
    pub diverged: bool,
    pub clipped_inputs: u64,
    /// The source, or the actor, with the weights that it has learnt.
    #[serde(skip)]
    pub model: ModelProto,
}

struct Run<'a> {
    request: &'a Request<'a>,
    session: Session<'a>,
    bar: indicatif::ProgressBar,
    next_checkpoint: Instant,
    observer: &'a mut dyn FnMut(&Milestone),
}

impl Request<'_> {
    /// Refuses outputs that cannot be written, or that would overwrite the design or the data.
    pub fn check_outputs(&self, folder: &Folder, experience: &Experience) -> Result<()> {
        let data = match experience {
            Experience::Files { data, test, teacher } => [Some(data.path), test.map(|test| test.path), *teacher],
            _ => [None; 3],
        };
        let resumed = self.resume.filter(|_| {
            self.checkpoint
                .is_none_or(|own| own.canonicalize().ok() != self.resume.and_then(|path| path.canonicalize().ok()))
        });
        folder.check_outputs(
            [self.export, self.plot, self.checkpoint].into_iter().flatten(),
            data.into_iter().chain([resumed]).flatten(),
        )
    }

    fn prepare(&self, session: &mut Session) -> Result<()> {
        self.resume.iter().try_for_each(|path| session.resume(path))?;
        // The seed of a resumed run has done its work already.
        if self.resume.is_none() || self.seed.is_some_and(|seed| seed != session.progress.seed) {
            session.seed(self.seed.unwrap_or(0))?;
        }
        session.progress.shuffle |= self.shuffle;
        session.progress.last_batch |= self.last_batch;
        let program = &session.trainer.engine.program;
        let rates = [Register::Rate, Register::ActorRate].into_iter().filter(|&rate| program.setting(rate).is_some());
        let rates = rates.filter_map(|rate| Some((rate, "--lr", self.lr?)));
        rates
            .chain(self.registers.given())
            .try_for_each(|(register, flag, value)| session.adjust(register, flag, value))?;
        let (kept, first) = session.progress.schedule.unzip();
        let now = f32::from_bits(session.chip.get(Register::Rate)?).into();
        session.progress.schedule = self.schedule.or(kept).map(|schedule| (schedule, self.lr.or(first).unwrap_or(now)));
        Ok(())
    }
}

pub fn train<'a>(
    Training { trainer, source, .. }: &Training,
    venue: impl Into<Venue<'a>>,
    experience: Experience,
    request: &Request,
    observer: &mut dyn FnMut(&Milestone),
) -> Result<Trained> {
    let (mut session, engine) = match venue.into() {
        Venue::Simulated(backend) => {
            (Session::start(trainer, backend, Stalls::none())?, Ran::Simulated(backend.engine()))
        }
        Venue::Board(address) => (Session::on(trainer, Box::new(Connected::start(trainer, address)?))?, Ran::Board),
    };
    request.prepare(&mut session)?;
    let mut run = Run { request, session, bar: progress::bar(0), next_checkpoint: Instant::now(), observer };
    let history = match (&trainer.task, experience) {
        (Task::Supervised(task), Experience::Samples(samples)) => run.epochs(task, samples, None)?,
        (Task::Supervised(task), Experience::Files { data, test, teacher }) => {
            let teacher = teacher.map(|path| Teacher::open(path, onnx::import(source)?)).transpose()?;
            let signatures = task.signatures();
            let read = |file, prefers_own: bool| match &teacher {
                Some(teacher) if !(prefers_own && samples::has_answers(file, &signatures[1])?) => {
                    samples::taught(file, &signatures[0], teacher, &task.losses())
                }
                _ => samples::read(file, &signatures, &task.losses()),
            };
            run.epochs(task, &read(data, false)?, test.map(|test| read(test, true)).transpose()?.as_deref())?
        }
        (Task::Agent(task), Experience::Environment(environment)) => run.episodes(task, environment)?,
        (Task::Supervised(_), _) => {
            return Err(Error::wrong_kind("this design trains on data, not in an environment", "give --data"));
        }
        (Task::Agent(_), _) => {
            return Err(Error::wrong_kind(
                "this design is an agent, which needs an environment",
                "give --env or --env-command",
            ));
        }
    };
    let Run { mut session, bar, .. } = run;
    bar.finish_and_clear();
    request.checkpoint.iter().try_for_each(|path| session.save(path))?;
    let model = session.export(source)?;
    request.export.iter().try_for_each(|path| atomic::write_file(path, &model.encode_to_vec()))?;
    request.plot.iter().try_for_each(|path| lines::write(path, &curves(&session)))?;
    let saturations = session.saturations()?;
    let divergence = divergence(&session.progress.losses, trainer.batch());
    warn(divergence, &saturations, session.clipped);
    Ok(Trained {
        engine,
        steps: session.progress.steps,
        updates: session.chip.get(Register::Updates)?,
        cycles: session.cycles,
        history,
        saturations,
        diverged: divergence.is_some(),
        clipped_inputs: session.clipped,
        model,
    })
}

impl Run<'_> {
    fn reach(&mut self, milestone: &Milestone) -> Result<()> {
        self.bar.suspend(|| (self.observer)(milestone));
        let began = Instant::now();
        if let Some(path) = self.request.checkpoint.filter(|_| began >= self.next_checkpoint) {
            self.session.save(path)?;
            self.next_checkpoint = Instant::now() + CHECKPOINT_GAP.max(CHECKPOINT_COSTS * began.elapsed());
        }
        Ok(())
    }

    fn epochs(&mut self, task: &Supervised, samples: &[Sample], test: Option<&[Sample]>) -> Result<History> {
        let batch = self.session.trainer.batch();
        let mut epochs = Epochs::new(task, samples, batch, self.session.progress.last_batch)?;
        let left_out = samples.len() % batch;
        if left_out > 0 && !self.session.progress.last_batch {
            log::info!(
                "each epoch leaves out {left_out} of the {} samples, which fill no batch of {batch}; --last-batch uses them",
                samples.len()
            );
        }
        let counts_samples = self.session.trainer.engine.program.setting(Register::Samples).is_some();
        if self.session.progress.last_batch && left_out > 0 && !batch.is_multiple_of(left_out) && !counts_samples {
            log::warn!(
                "the last {left_out} samples are repeated to fill a batch of {batch}, so {} of them count once more than \
                 the others: this design cannot leave samples out of a batch, as none with --learn-batchnorm can\n  \
                 help: leave out --last-batch, or build with a --batch that leaves a divisor of itself over",
                batch % left_out
            );
        }
        let per_epoch = epochs.steps_per_epoch();
        let steps = self.request.steps.unwrap_or(self.request.epochs.unwrap_or(1).saturating_mul(per_epoch));
        self.bar.set_length(steps);
        let mut history = Vec::new();
        for left in (0..steps).rev() {
            epochs.step(&mut self.session)?;
            self.bar.inc(1);
            let done = self.session.progress.steps;
            if done.is_multiple_of(per_epoch) || left == 0 {
                let losses = &self.session.progress.losses;
                let loss = mean(&losses[losses.len().saturating_sub(((done - 1) % per_epoch + 1) as usize)..]);
                let score = test.map(|test| epochs.test(&mut self.session, test)).transpose()?;
                let test_accuracy = score.and_then(|score| score.accuracy);
                self.session.progress.scores.extend(test_accuracy.map(|accuracy| (done, accuracy)));
                let epoch = Epoch {
                    epoch: done as f64 / per_epoch as f64,
                    loss,
                    test_loss: score.map(|score| score.loss),
                    test_accuracy,
                };
                history.push(epoch);
                self.reach(&Milestone::Epoch(epoch))?;
            }
        }
        Ok(History::Epochs(history))
    }

    fn episodes(&mut self, task: &Agent, environment: &mut dyn Environment) -> Result<History> {
        let mut episodes = Episodes::new(task, environment)?;
        let steps = self.request.steps.unwrap_or(USUAL_AGENT_STEPS);
        self.bar.set_length(steps);
        let mut returns = Vec::new();
        for _ in 0..steps {
            self.bar.inc(1);
            if let Some(total_reward) = episodes.step(&mut self.session)? {
                returns.push(total_reward);
                let progress = &self.session.progress;
                self.reach(&Milestone::Episode { number: progress.scores.len(), step: progress.steps, total_reward })?;
            }
        }
        Ok(History::Returns(returns))
    }
}

fn curves(session: &Session) -> Vec<Panel> {
    let progress = &session.progress;
    let scores = progress.scores.iter().map(|&(step, score)| (step as f64, score));
    if matches!(session.trainer.task, Task::Agent(_)) {
        return vec![Panel::of_steps("return of an episode", scores)];
    }
    let stretch = progress.losses.len().div_ceil(PLOTTED_POINTS).max(1);
    let losses = progress.losses.chunks(stretch).enumerate();
    let losses = losses.map(|(index, losses)| ((index * stretch + losses.len()) as f64, mean(losses).into()));
    let accuracy = (!progress.scores.is_empty()).then(|| Panel::of_steps("test accuracy", scores));
    [Panel::of_steps("training loss", losses)].into_iter().chain(accuracy).collect()
}

/// Says what went wrong with the numbers.
fn warn(divergence: Option<[f32; 2]>, saturations: &[Saturation], clipped: u64) {
    if let Some([first, last]) = divergence {
        log::warn!("training diverged: the loss rose from {first:.4} to {last:.4}\n  help: try a lower --lr");
    }
    let named = &saturations[..saturations.len().min(NAMED_SITES)];
    for (number, saturation) in (1..).zip(named) {
        let help =
            "\n  help: a few do no harm; if learning suffers, try a lower --lr, or build with a larger --headroom";
        let help = if number == named.len() { help } else { "" };
        log::warn!("{} values saturated in {}{help}", count(saturation.count), label(&saturation.site));
    }
    if clipped > 0 {
        log::warn!("{} inputs were beyond the port's range\n  help: calibrate on data like this", count(clipped));
    }
}
