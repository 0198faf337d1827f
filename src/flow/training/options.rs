//! What a user can ask of a design that learns, with the defaults.

use super::environment;
use super::reach::warn_of_short_reach;
use crate::data::{Inputs, samples};
use crate::flow::source::Source;
use crate::format::config::Config;
use hwgen_compiler::cut::Cut;
use hwgen_compiler::door::{ModelFile, Sizes};
use hwgen_compiler::optimizer::{Settings, WidthRequest};
use hwgen_compiler::target::Goal;
use hwgen_compiler::target::bus::Bus;
use hwgen_compiler::training::engine::EngineGoal;
use hwgen_compiler::training::program::{
    AgentRequest, AgentSettings, Freeze, Loss, Network, Register, Sample, SupervisedRequest,
};
use hwgen_compiler::training::{ACTOR, CRITIC, HEADROOM, Trainer};
use hwgen_compiler::{Context, Error, Result, onnx};
use hwgen_hw::training::measure;
use std::collections::BTreeMap;
use std::path::Path;

pub const USUAL_BATCH: usize = 16;
const USUAL_LATENCY: u64 = 40;
const MOST_BATCH: usize = 1 << 24;

#[derive(Clone, Copy, Default)]
pub struct EngineOptions {
    /// Ranges are at least so many times what calibration reaches.
    pub headroom: Option<f64>,
    pub update_lanes: Option<usize>,
    /// Of external memory, in bytes for each cycle. Without it there is none.
    pub bandwidth: Option<u64>,
    pub memory_latency: Option<u64>,
}

impl EngineOptions {
    fn goal(self, goal: Goal) -> Result<EngineGoal> {
        if self.bandwidth.is_none() && self.memory_latency.is_some() {
            return Err(Error::bad_setting("--memory-latency is for external memory", "add --bandwidth"));
        }
        let bus = self
            .bandwidth
            .map(|bytes_per_cycle| Bus { bytes_per_cycle, latency: self.memory_latency.unwrap_or(USUAL_LATENCY) });
        if bus.is_some_and(|bus| {
            !Bus::BANDWIDTHS.contains(&bus.bytes_per_cycle) || !Bus::LATENCIES.contains(&bus.latency)
        }) {
            let cure = format!("give a bandwidth in {:?} and a latency in {:?}", Bus::BANDWIDTHS, Bus::LATENCIES);
            return Err(Error::bad_setting("external memory is out of range", cure));
        }
        Ok(EngineGoal { goal, update_lanes: self.update_lanes, bus })
    }

    /// A board's top level has no external memory.
    pub fn check_board(self, config: &Config) -> Result<()> {
        if self.bandwidth.is_some() && config.board.is_some() {
            let cure = "build with --device in place of --board, and connect m_axi to the memory of your own system";
            return Err(Error::bad_setting("a board's top level has no external memory for a training engine", cure));
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct SupervisedOptions {
    pub optimizer: Settings,
    pub widths: WidthRequest,
    /// Of the first output. Unless it is given, the data decides.
    pub loss: Option<Loss>,
    /// Of the outputs after it. Any that is missing is the squared error.
    pub other_losses: Vec<Loss>,
    pub batch: Option<usize>,
    /// Layers or weight tensors that do not learn.
    pub freeze: Vec<String>,
    pub train_last: Option<usize>,
    pub learn_batchnorm: bool,
    pub engine: EngineOptions,
}

impl SupervisedOptions {
    pub fn new(optimizer: Settings) -> Self {
        let (widths, engine) = Default::default();
        Self {
            optimizer,
            widths,
            loss: None,
            other_losses: Vec::new(),
            batch: None,
            freeze: Vec::new(),
            train_last: None,
            learn_batchnorm: false,
            engine,
        }
    }

    pub fn network(&self, source: &Source) -> Result<Network> {
        let freeze =
            Freeze { names: self.freeze.clone(), all_but_last: self.train_last, learns_norms: self.learn_batchnorm };
        Network::new(&source.model, "", &freeze).within(|| source.path.display())
    }

    /// For a model with so many outputs.
    pub fn losses(&self, outputs: usize) -> Vec<Loss> {
        let given = [self.loss.unwrap_or(Loss::CrossEntropy)].into_iter().chain(self.other_losses.iter().copied());
        given.chain(std::iter::repeat(Loss::Mse)).take(outputs).collect()
    }

    /// The samples, and these options with the losses that suit them.
    pub fn read(&self, network: &Network, file: Inputs) -> Result<(Self, Vec<Sample>)> {
        let signatures = network.model.signatures();
        let natural = samples::natural_losses(file, &signatures[1])?;
        let options = Self { loss: self.loss.or(Some(natural[0])), other_losses: natural[1..].into(), ..self.clone() };
        samples::read(file, &signatures, &options.losses(natural.len())).map(|samples| (options, samples))
    }

    pub(super) fn plan(&self, source: &Source, samples: &[Sample], goal: Goal) -> Result<Trainer> {
        let batch = self.batch.unwrap_or(USUAL_BATCH);
        if !(1..=MOST_BATCH).contains(&batch) {
            return Err(Error::bad_setting(
                format!("a batch of {batch} is out of range"),
                format!("give 1 to {MOST_BATCH}"),
            ));
        }
        self.optimizer.check()?;
        let network = self.network(source)?;
        let request = SupervisedRequest {
            losses: self.losses(network.logits.len()),
            network,
            optimizer: self.optimizer,
            widths: self.widths,
            batch,
            headroom: self.engine.headroom.unwrap_or(HEADROOM),
            samples,
        };
        let goal = self.engine.goal(goal)?;
        Trainer::supervised(&source.name(), request, &goal, &measure).within(|| source.path.display())
    }
}

/// The settings of an agent that are registers, and so can change after it is built.
#[derive(Clone, Copy, Default)]
pub struct AgentRegisters {
    pub actor_lr: Option<f64>,
    pub gamma: Option<f64>,
    pub tau: Option<f64>,
    pub noise: Option<f64>,
    pub random_steps: Option<u32>,
    pub reward_scale: Option<f64>,
}

impl AgentRegisters {
    /// Each that is given, with its flag.
    pub(super) fn given(&self) -> impl Iterator<Item = (Register, &'static str, f64)> {
        let all = [
            (Register::ActorRate, "--actor-lr", self.actor_lr),
            (Register::Gamma, "--gamma", self.gamma),
            (Register::Tau, "--tau", self.tau),
            (Register::Noise, "--noise", self.noise),
            (Register::RandomSteps, "--random-steps", self.random_steps.map(Into::into)),
            (Register::RewardScale, "--reward-scale", self.reward_scale),
        ];
        all.into_iter().filter_map(|(register, flag, value)| Some((register, flag, value?)))
    }
}

/// Where the ranges of states, actions and rewards come from.
pub enum Ranges<'a> {
    Environment(environment::Choice<'a>),
    Samples(&'a Path),
}

pub struct AgentOptions<'a> {
    pub critic: &'a Path,
    /// Of the inputs of both models.
    pub shapes: BTreeMap<String, Sizes>,
    pub ranges: Ranges<'a>,
    pub reward_range: Option<f64>,
    pub optimizer: Settings,
    pub widths: WidthRequest,
    pub batch: usize,
    pub replay: usize,
    pub registers: AgentRegisters,
    pub engine: EngineOptions,
}

impl AgentOptions<'_> {
    pub const USUAL_LR: f64 = 1.0 / 1024.0;

    pub fn cut_of_actor(&self, actor: &ModelFile) -> Cut {
        let inputs = onnx::input_names(&actor.model);
        let mut shapes = self.shapes.clone();
        shapes.retain(|name, _| inputs.contains(name));
        Cut { shapes, ..Cut::default() }
    }

    pub(super) fn plan(&self, actor: &Source, goal: Goal) -> Result<Trainer> {
        let registers = self.registers;
        let settings = AgentSettings {
            actor_lr: registers.actor_lr.unwrap_or(self.optimizer.lr),
            gamma: registers.gamma.unwrap_or(0.98),
            tau: registers.tau.unwrap_or(1.0 / 128.0),
            batch: self.batch,
            replay: self.replay,
            noise: registers.noise.unwrap_or(0.2),
            random_steps: registers.random_steps.unwrap_or(1000),
            reward_scale: registers.reward_scale.unwrap_or(0.125),
        };
        Settings { lr: settings.actor_lr, ..self.optimizer }.check()?;
        let actor = Network::new(&actor.model, ACTOR, &Freeze::default()).within(|| actor.path.display())?;
        let critic = ModelFile::read(self.critic)?;
        // A name that the actor does not have is the critic's, or else wrong.
        let inputs = onnx::input_names(&critic.model);
        let mut shapes = self.shapes.clone();
        shapes.retain(|name, _| inputs.contains(name) || actor.model.inputs.iter().all(|(own, _)| own.name != *name));
        let critic = Source::of(critic, &Cut { shapes, ..Cut::default() })?.model;
        let critic = Network::new(&critic, CRITIC, &Freeze::default()).within(|| self.critic.display())?;
        let mut spaces = match &self.ranges {
            Ranges::Environment(choice) => environment::survey(&mut *choice.open()?)?,
            Ranges::Samples(path) => samples::spaces(path, &actor.model, self.reward_range)?,
        };
        spaces.largest_reward = self.reward_range.unwrap_or(spaces.largest_reward);
        if spaces.largest_reward == 0.0 {
            let cause = "all rewards so far are zero, so their range is unknown";
            return Err(Error::bad_setting(cause, "give it with --reward-range"));
        }
        warn_of_short_reach(&actor.model, &spaces);
        let request = AgentRequest {
            actor,
            critic,
            optimizer: self.optimizer,
            widths: self.widths,
            settings,
            headroom: self.engine.headroom.unwrap_or(HEADROOM),
            spaces: &spaces,
        };
        Trainer::agent("ddpg", request, &self.engine.goal(goal)?, &measure)
    }
}
