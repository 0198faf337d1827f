//! DDPG: act, remember, and update the critic, the actor and their targets.
//!
//! A frame is the reward, a [`StepType`], and the state. An entry of the replay buffer is a frame and the action that
//! answered it, so a transition is an entry and the start of the next one.

mod steps;

use super::formats::Precision;
use super::*;
use crate::ir::model::Signature;
use crate::optimizer::{Rounded, Settings, WidthRequest, fraction_bits};
use crate::{Error, Result};

/// Words of a frame before the state.
const HEADER: usize = 2;
/// A draw could not reach more.
const MOST_ENTRIES: usize = 1 << PICK_BITS;
const CALIBRATION_BATCH: usize = 16;
const CALIBRATION_STATES: usize = 128;
const CALIBRATION_UPDATES: usize = 4;
/// Values get room for the largest reward in so many steps, at most.
const LONGEST_HORIZON: f64 = 200.0;

/// How an observation follows the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepType {
    /// The episode goes on, or was cut short by a time limit.
    Step,
    /// The episode is done: nothing follows this state.
    Done,
    /// A new episode starts. No transition leads here.
    Start,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AgentSettings {
    pub actor_lr: f64,
    pub gamma: f64,
    pub tau: f64,
    pub batch: usize,
    pub replay: usize,
    pub noise: f64,
    pub random_steps: u32,
    pub reward_scale: f64,
}

/// The ranges of an environment.
pub struct Spaces {
    /// Typical states, the extreme ones among them.
    pub states: Vec<Vec<f64>>,
    /// The lowest and highest value of each action.
    pub actions: Vec<[f64; 2]>,
    pub largest_reward: f64,
}

pub struct AgentRequest<'a> {
    pub actor: Network,
    pub critic: Network,
    pub optimizer: Settings,
    pub widths: WidthRequest,
    pub settings: AgentSettings,
    pub headroom: f64,
    pub spaces: &'a Spaces,
}

/// What the host must know to close the loop.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub states: usize,
    pub actions: Vec<[f64; 2]>,
    pub state_fraction: i32,
    pub action_fraction: i32,
    pub reward_fraction: i32,
    pub settings: AgentSettings,
}

pub struct AgentWorkload {
    pub host: Agent,
    pub rounded: Vec<Rounded>,
    actor: Network,
    critic: Network,
    /// Whether the critic takes the action as its first input.
    action_first: bool,
    /// No return can be larger.
    largest_value: f64,
    precision: Precision,
}

impl Agent {
    pub fn frame(&self, reward: f64, moment: StepType, state: &[f64]) -> Vec<i64> {
        let state = state.iter().map(|&value| port_code(value, self.state_fraction));
        [port_code(reward, self.reward_fraction), moment as i64].into_iter().chain(state).collect()
    }
}

impl AgentRequest<'_> {
    /// Whether the critic takes the action first.
    fn check_sizes(&self) -> Result<bool> {
        let sizes = |ports: &[(Signature, usize)]| ports.iter().map(|(port, _)| port.elements()).collect::<Vec<_>>();
        let [actor, critic] =
            [&self.actor.model, &self.critic.model].map(|model| [sizes(&model.inputs), sizes(&model.outputs)]);
        let (&[states], &[actions]) = (&actor[0][..], &actor[1][..]) else {
            return Err(Error::unsupported(
                format!("the actor has inputs of sizes {:?} and outputs of sizes {:?}", actor[0], actor[1]),
                "give the actor first: one state in, one action out",
            ));
        };
        if critic[1] != [1]
            || ![vec![states, actions], vec![actions, states], vec![states + actions]].contains(&critic[0])
        {
            let cause = format!(
                "the actor takes a state of {states} and gives an action of {actions}, but the critic takes {:?} and gives {:?}",
                critic[0], critic[1]
            );
            return Err(Error::unsupported(
                cause,
                format!("give a critic with inputs of {states} and {actions}, and one value out"),
            ));
        }
        let given = (self.spaces.states[0].len(), self.spaces.actions.len());
        if given != (states, actions) {
            let cause = format!(
                "the actor takes a state of {states} and gives an action of {actions}, but the environment's are {} and {}",
                given.0, given.1
            );
            return Err(Error::bad_data(cause, "give networks that were made for this environment"));
        }
        let named = self.critic.model.inputs[0].0.name.to_lowercase().starts_with("act");
        Ok(critic[0] == [actions, states] && (states != actions || named))
    }

    pub fn calibrate(self) -> Result<AgentWorkload> {
        self.optimizer.check()?;
        let action_first = self.check_sizes()?;
        if self.settings.replay > MOST_ENTRIES {
            let cause = format!("a replay buffer of {} entries has more than {MOST_ENTRIES}", self.settings.replay);
            return Err(Error::too_large(cause, "choose a smaller --replay"));
        }
        let Self { actor, critic, mut settings, spaces, headroom, .. } = self;
        let fraction = |values: &[f64], headroom: f64| {
            fraction_bits(PORT.bits(), headroom * values.iter().fold(1e-6, |peak, value| value.abs().max(peak)))
        };
        let (optimizer, mut rounded) = self.optimizer.as_built();
        let given = std::mem::replace(
            &mut settings.actor_lr,
            Settings { lr: self.settings.actor_lr, ..optimizer }.as_built().0.lr,
        );
        rounded.extend((given != settings.actor_lr).then(|| Rounded {
            name: "actor_lr".into(),
            given,
            used: settings.actor_lr,
        }));
        let host = Agent {
            states: spaces.states[0].len(),
            actions: spaces.actions.clone(),
            state_fraction: fraction(&spaces.states.concat(), 2.0),
            action_fraction: fraction(&spaces.actions.concat(), 1.001),
            reward_fraction: fraction(&[spaces.largest_reward], 2.0),
            settings,
        };
        let largest_value =
            spaces.largest_reward * settings.reward_scale / (1.0 - settings.gamma).max(LONGEST_HORIZON.recip());
        let precision = Precision { optimizer, widths: self.widths.complete(&optimizer)?, headroom, peaks: Vec::new() };
        let mut workload = AgentWorkload { host, rounded, actor, critic, action_first, largest_value, precision };

        let part = settings.batch.min(CALIBRATION_BATCH);
        let mut tape = workload.write(part, part)?;
        tape.program.replay.entries = settings.replay.min(2 * CALIBRATION_STATES);
        tape.check_size()?;
        let mut machine = Machine::real(&tape, optimizer);
        let count = spaces.states.len().min(CALIBRATION_STATES);
        let frames = (0..count).map(|index| {
            let reward = spaces.largest_reward * [-1.0, 0.0, 1.0][index % 3];
            workload.host.frame(reward, StepType::Step, &spaces.states[index * spaces.states.len() / count])
        });
        let frames: Vec<_> = frames.collect();
        machine.set(Register::RandomSteps, count as u32)?;
        machine.feed(&frames.iter().cycle().take(count + CALIBRATION_UPDATES).flatten().copied().collect::<Vec<_>>());
        machine.set(Register::Learning, 0)?;
        machine.feed(&frames.concat());
        workload.precision.peaks = machine.peaks;
        Ok(workload)
    }
}

impl Workload for AgentWorkload {
    fn batch(&self) -> usize {
        self.host.settings.batch
    }

    fn program(&self, part: usize) -> Result<Program> {
        self.write(part, self.batch())?.into_program(&self.precision)
    }
}
