//! A running engine, seen in the user's units.

use crate::flow::accelerator::Backend;
use crate::format::checkpoint::Progress;
use hwgen_compiler::onnx::proto::ModelProto;
use hwgen_compiler::optimizer::{Settings, seeded_state};
use hwgen_compiler::target::Stalls;
use hwgen_compiler::training::engine::{Area, Chip, Engine, Exchange};
use hwgen_compiler::training::program::{Machine, PORT, Register, Setting, StepType, WORD, export};
use hwgen_compiler::training::{ACTOR, Task, Trainer, real};
use hwgen_compiler::{Error, Result};
use hwgen_sim::training::Board;
use hwgen_testbenches::Waveform;
use hwgen_testbenches::training::Bench;
use itertools::Itertools;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Where a simulated host puts external memory.
const MEMORY_BASE: u32 = 0x1000_0000;
/// A schedule stops here, where a step no longer moves a parameter.
const LEAST_RATE: f64 = 1e-12;

pub struct Session<'a> {
    pub trainer: &'a Trainer,
    pub chip: Box<dyn Chip + 'a>,
    pub progress: Progress,
    /// Those spent learning. The reference has none.
    pub cycles: Option<u64>,
    /// Values that were beyond the input port's range.
    pub clipped: u64,
}

#[derive(Serialize)]
pub struct Saturation {
    pub site: String,
    pub count: u64,
}

/// The codes on the input port for a model's input, or for a state.
pub fn inference_frame(task: &Task, input: &[f64]) -> Vec<i64> {
    match task {
        Task::Supervised(host) => host.input_frame(input),
        Task::Agent(host) => host.frame(0.0, StepType::Start, input),
    }
}

/// What a host does after each reset for an engine with external memory.
pub(super) fn start_memory(chip: &mut dyn Chip, engine: &Engine) -> Result<()> {
    let writes = engine.external.iter().flat_map(|_| [(Register::MemoryBase, MEMORY_BASE), (Register::Publish, 1)]);
    writes.into_iter().try_for_each(|(register, value)| chip.set(register, value))
}

impl<'a> Session<'a> {
    pub fn start(trainer: &'a Trainer, backend: Backend, stalls: Stalls) -> Result<Self> {
        Self::traced(trainer, backend, stalls, None)
    }

    /// The waveform is for Verilator alone.
    pub fn traced(trainer: &'a Trainer, backend: Backend, stalls: Stalls, waveform: Option<Waveform>) -> Result<Self> {
        let engine = &trainer.engine;
        let chip: Box<dyn Chip> = match backend {
            Backend::Reference => Box::new(Machine::new(&engine.program)),
            Backend::Cycle => Box::new(Board::new(engine, stalls)),
            Backend::Verilog(simulator, rtl) => Box::new(Bench::start(simulator, engine, rtl, &stalls, waveform)?),
        };
        Self::on(trainer, chip)
    }

    pub fn on(trainer: &'a Trainer, mut chip: Box<dyn Chip + 'a>) -> Result<Self> {
        start_memory(&mut *chip, &trainer.engine)?;
        let cycles = chip.exchange(&[])?.timing.map(|_| 0);
        Ok(Self { trainer, chip, progress: Progress::default(), cycles, clipped: 0 })
    }

    pub fn seed(&mut self, seed: u64) -> Result<()> {
        self.progress.seed = seed;
        self.chip.set(Register::Random, seeded_state(seed))
    }

    /// `flag` names the value in errors.
    pub fn adjust(&mut self, register: Register, flag: &str, value: f64) -> Result<()> {
        let Some(setting) = self.trainer.engine.program.setting(register) else {
            return Err(Error::wrong_kind(
                format!("{flag} is for a DDPG agent, and this design trains on data"),
                "leave it out",
            ));
        };
        let code = match (register, setting.fraction) {
            (Register::Rate | Register::ActorRate, _) => {
                let wanted = Settings { lr: value, ..self.trainer.optimizer };
                let used = wanted.check().map(|()| wanted.as_built().0.lr)?;
                if used != value {
                    log::info!("the simplified optimizer rounds {flag} to {used}");
                }
                (used as f32).to_bits()
            }
            (_, Some(fraction)) => {
                Setting::code(fraction, value).filter(|&code| code > 0 || value == 0.0).ok_or_else(|| {
                    let cause = format!(
                        "{flag} is {value}, and this design's register holds {:e} to {:.4}",
                        real(1, fraction),
                        real(WORD.high, fraction)
                    );
                    Error::bad_setting(cause, format!("build the agent with this {flag}"))
                })?
            }
            _ => value as u32,
        };
        self.chip.set(register, code)
    }

    /// Sets the rate of an epoch, if the run has a schedule.
    pub fn follow_schedule(&mut self, epoch: u64) -> Result<()> {
        let Some((schedule, first)) = self.progress.schedule else { return Ok(()) };
        let wanted = Settings { lr: (first * schedule.share(epoch)).max(LEAST_RATE), ..self.trainer.optimizer };
        wanted.check()?;
        self.chip.set(Register::Rate, (wanted.as_built().0.lr as f32).to_bits())
    }

    /// Counts the cycles, and the values at the ends of the port's range.
    pub fn learn(&mut self, frames: &[Vec<i64>]) -> Result<Exchange> {
        hwgen_compiler::interrupt::check();
        self.clipped += frames.iter().flatten().filter(|&&code| code == PORT.low || code == PORT.high).count() as u64;
        let exchange = self.chip.exchange(frames)?;
        self.cycles = self.cycles.zip(exchange.timing.as_ref()).map(|(before, timing)| before + timing.cycles);
        Ok(exchange)
    }

    /// From fewer frames than a batch. Returns their losses.
    ///
    /// They are repeated until they fill one. Where the engine can count samples, only their whole rounds count.
    pub fn learn_short(&mut self, frames: &[Vec<i64>]) -> Result<Vec<i64>> {
        let batch = self.trainer.batch();
        let counted = batch - batch % frames.len();
        let program = &self.trainer.engine.program;
        let settings = [(Register::Samples, counted as f64), (Register::SampleWeight, (counted as f64).recip())].map(
            |(register, value)| {
                let setting = program.setting(register).filter(|_| counted < batch)?;
                Some((setting, Setting::code(setting.fraction?, value)?))
            },
        );
        settings.iter().flatten().try_for_each(|&(setting, code)| self.chip.set(setting.register, code))?;
        let losses = self.learn(&frames.iter().cycle().take(batch).cloned().collect_vec())?.codes;
        settings.iter().flatten().try_for_each(|(setting, _)| self.chip.set(setting.register, setting.reset))?;
        Ok(losses.into_iter().take(frames.len()).collect())
    }

    pub fn exchange_without_learning(&mut self, frames: &[Vec<i64>]) -> Result<Exchange> {
        self.chip.set(Register::Learning, 0)?;
        let exchange = self.chip.exchange(frames)?;
        self.chip.set(Register::Learning, 1).map(|()| exchange)
    }

    /// The model's outputs one after the other, or the actor's actions.
    pub fn infer<'b>(&mut self, inputs: impl Iterator<Item = &'b [f64]>) -> Result<(Vec<Vec<f64>>, Exchange)> {
        let task = &self.trainer.task;
        let fractions = match task {
            Task::Supervised(host) => host.output_fractions(),
            Task::Agent(host) => vec![host.action_fraction; host.actions.len()],
        };
        let exchange =
            self.exchange_without_learning(&inputs.map(|input| inference_frame(task, input)).collect_vec())?;
        let values = exchange
            .codes
            .chunks(fractions.len())
            .map(|codes| codes.iter().zip(&fractions).map(|(&code, &fraction)| real(code, fraction)).collect());
        Ok((values.collect(), exchange))
    }

    /// The most first.
    pub fn saturations(&mut self) -> Result<Vec<Saturation>> {
        let counts = self.trainer.engine.program.sites.iter().zip(self.chip.dump(Area::Saturations)?);
        let found = counts
            .filter(|(_, count)| *count > 0)
            .map(|(site, count)| Saturation { site: site.clone(), count: count as u64 });
        Ok(found.sorted_by_key(|saturation| Reverse(saturation.count)).collect())
    }

    /// The source model, or the actor, with the parameters as they are now.
    pub fn export(&mut self, source: &ModelProto) -> Result<ModelProto> {
        let prefix = if matches!(self.trainer.task, Task::Agent(_)) { ACTOR } else { "" };
        let parameters =
            self.trainer.engine.program.parameters.iter().enumerate().filter(|(_, each)| each.name.starts_with(prefix));
        let values = parameters.map(|(index, parameter)| {
            let codes = self.chip.dump(Area::Field { parameter: index, field: 0 })?;
            let values =
                parameter.places.sources().into_iter().map(|place| real(codes[place as usize], parameter.fraction));
            Ok((parameter.name.clone(), values.collect()))
        });
        let mut values: BTreeMap<_, _> = values.collect::<Result<_>>()?;
        let program = &self.trainer.engine.program;
        for statistic in &program.statistics {
            let codes = self.chip.dump(Area::Wide(statistic.tensor))?.into_iter();
            values.insert(
                statistic.name.clone(),
                codes.map(|code| real(code, program.tensors[statistic.tensor].fraction)).collect(),
            );
        }
        Ok(export(source, prefix, &values))
    }
}
