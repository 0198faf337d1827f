//! Runs the same few steps on every engine, and compares all that they send and keep.

use super::session::Session;
use crate::data::samples;
use crate::flow::accelerator::Backend;
use crate::flow::findings::{Checks, EngineRow, Evidence, REBUILD};
use hwgen_compiler::target::Stalls;
use hwgen_compiler::training::engine::{Area, Chip, Exchange, Timing};
use hwgen_compiler::training::program::{Loss, PORT, Register, Sample, StepType};
use hwgen_compiler::training::{Task, Trainer};
use hwgen_compiler::{Error, Result};
use hwgen_testbenches::Simulator;
use itertools::Itertools;

const UPDATES: usize = 2;
const RANDOM_STEPS: usize = 5;
const INFERENCES: usize = 2;

/// What an engine did.
pub struct Record {
    /// Of each exchange, the codes that it sent.
    pub sent: Vec<Vec<i64>>,
    pub timings: Vec<Timing>,
    pub kept: Vec<(Area, Vec<i64>)>,
}

/// A few updates on every engine, free and with stalls. They are on the file's samples if it has labels or targets.
pub(super) fn check_learning(trainer: &Trainer, evidence: &Evidence, checks: &mut Checks) -> Result<()> {
    let samples = match (&trainer.task, evidence.file) {
        (Task::Supervised(task), Some(file)) if samples::has_answers(file, &task.signatures()[1])? => {
            samples::read(file, &task.signatures(), &task.losses())?
        }
        _ => Vec::new(),
    };
    let given = exchanges(trainer, &samples, evidence.seed);
    let run = |backend, stalls: &Stalls| record(trainer, backend, stalls, &given);
    let reference = run(Backend::Reference, &Stalls::none())?;
    for (stalls, names) in [
        (Stalls::none(), ["cycle simulator", "Verilator"]),
        (Stalls::seeded(evidence.seed), ["cycle simulator, with stalls", "Verilator, with stalls"]),
    ] {
        let mut compare = |engine, own: Result<Record>, wanted: &Record| {
            let own = own.map_err(|failure| checks.fail(failure)).ok()?;
            own.check(engine, wanted, trainer).unwrap_or_else(|failure| checks.fail(failure));
            checks.findings.engines.push(EngineRow {
                engine,
                against: Some("reference"),
                learning: true,
                frames: given.iter().map(Vec::len).sum(),
                values: reference.values().count() as u64,
                cycles: Some(own.cycles()),
                mismatches: Some(
                    own.values().zip(reference.values()).filter(|(own, wanted)| own != wanted).count() as u64
                ),
                ..EngineRow::default()
            });
            Some(own)
        };
        if let Some(cycle) = compare(names[0], run(Backend::Cycle, &stalls), &reference) {
            compare(names[1], run(Backend::Verilog(Simulator::Verilator, evidence.rtl), &stalls), &cycle);
        }
    }
    Ok(())
}

/// The frames of each exchange while learning, from these samples or else from seeded ones.
pub fn exchanges(trainer: &Trainer, samples: &[Sample], seed: u64) -> Vec<Vec<Vec<i64>>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut words = |count: usize| (0..count).map(|_| random.i64(PORT.low..=PORT.high) / 2).collect_vec();
    match &trainer.task {
        Task::Supervised(host) => {
            let mut frame = |index: usize| match samples {
                [] => host.heads.iter().fold(words(host.input_count()), |frame, head| match head.loss {
                    Loss::Mse => [frame, words(head.wanted_count())].concat(),
                    Loss::CrossEntropy => [frame, vec![(index % head.output.elements()) as i64]].concat(),
                }),
                _ => host.frame(&samples[index % samples.len()]),
            };
            (0..UPDATES)
                .map(|update| (0..trainer.batch()).map(|index| frame(update * trainer.batch() + index)).collect())
                .collect()
        }
        Task::Agent(host) => {
            let moments = [StepType::Start, StepType::Step, StepType::Step, StepType::Done].into_iter().cycle();
            moments
                .take(RANDOM_STEPS + UPDATES)
                .map(|moment| vec![[words(1), vec![moment as i64], words(host.states)].concat()])
                .collect()
        }
    }
}

pub fn record(trainer: &Trainer, backend: Backend, stalls: &Stalls, given: &[Vec<Vec<i64>>]) -> Result<Record> {
    record_on(&mut *Session::start(trainer, backend, stalls.clone())?.chip, trainer, given)
}

pub(super) fn record_on(chip: &mut dyn Chip, trainer: &Trainer, given: &[Vec<Vec<i64>>]) -> Result<Record> {
    let inputs = match &trainer.task {
        Task::Supervised(host) => host.input_count(),
        Task::Agent(_) => chip.set(Register::RandomSteps, RANDOM_STEPS as u32).map(|()| given[0][0].len())?,
    };
    let mut answers: Vec<Exchange> = given.iter().map(|frames| chip.exchange(frames)).try_collect()?;
    chip.set(Register::Learning, 0)?;
    answers.push(
        chip.exchange(&given.iter().flatten().take(INFERENCES).map(|frame| frame[..inputs].to_vec()).collect_vec())?,
    );
    let kept = trainer.engine.areas().into_iter().map(|area| Ok((area, chip.dump(area)?))).collect::<Result<_>>()?;
    let (sent, timings): (_, Vec<_>) = answers.into_iter().map(|exchange| (exchange.codes, exchange.timing)).unzip();
    Ok(Record { sent, timings: timings.into_iter().flatten().collect(), kept })
}

impl Record {
    pub fn values(&self) -> impl Iterator<Item = &i64> {
        self.sent.iter().chain(self.kept.iter().map(|(_, codes)| codes)).flatten()
    }

    pub fn cycles(&self) -> u64 {
        self.timings.iter().map(|timing| timing.cycles).sum()
    }

    /// Names the first place in which this differs from `wanted`. Cycles count where both have them.
    pub fn check(&self, name: &str, wanted: &Self, trainer: &Trainer) -> Result<()> {
        let program = &trainer.engine.program;
        let sent = self
            .sent
            .iter()
            .zip(&wanted.sent)
            .enumerate()
            .map(|(step, codes)| (format!("what step {step} sent"), codes));
        let kept = self.kept.iter().zip(&wanted.kept).map(|((area, own), (_, wanted))| {
            let place = match *area {
                Area::Field { parameter, field } => {
                    format!("the {} of {:?}", program.rule.fields[field].name, program.parameters[parameter].name)
                }
                Area::Wide(_) if program.statistics.is_empty() => "a target network".into(),
                Area::Wide(_) => "the running statistics".into(),
                Area::Replay => "the replay buffer".into(),
                Area::Saturations => "the counts of saturations".into(),
            };
            (place, (own, wanted))
        });
        if let Some((place, (own, wanted))) = sent.chain(kept).find(|(_, (own, wanted))| own != wanted) {
            let at = own.iter().zip(wanted).take_while(|(own, wanted)| own == wanted).count();
            return Err(Error::mismatch(
                format!(
                    "mismatch: {name} differs first in {place}, word {at}: {:?} for {:?}",
                    own.get(at),
                    wanted.get(at)
                ),
                REBUILD,
            ));
        }
        match self.timings.iter().zip(&wanted.timings).find_position(|(own, wanted)| own != wanted) {
            Some((step, (own, wanted))) => Err(Error::mismatch(
                format!("mismatch: {name} differs in the timing of step {step}: {own:?} for {wanted:?}"),
                REBUILD,
            )),
            None => Ok(()),
        }
    }
}
