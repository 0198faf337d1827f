//! The agent's program: acting, and the updates of the critic and the actor, whose steps move the targets too.

use super::{AgentWorkload, HEADER, StepType};
use crate::Result;
use crate::optimizer::fraction_bits;
use crate::training::program::backward::Descent;
use crate::training::program::forward::Pass;
use crate::training::program::network::{Network, Weights};
use crate::training::program::operations::*;
use crate::training::program::tape::{FAR, Scale, Tape};
use crate::training::program::view::View;
use crate::training::program::{Discount, Register, Setting, WORD};
use std::ops::Range;

/// A sum of so many uniform numbers is close to normal, with a variance of 1.
const NOISE_TERMS: usize = 12;
/// Untrained networks say nothing of how far these grow.
const LEAST_ACTIVATION: f64 = 64.0;
const LEAST_POLICY_GRADIENT: f64 = 32.0;
const SEND: Option<SideEffect> = Some(SideEffect::Send { each_ends: false });

/// A network's parameters, and the views of them and of their targets.
struct Bound {
    parameters: Range<usize>,
    own: Weights,
    target: Weights,
}

impl AgentWorkload {
    fn bind(tape: &mut Tape, network: &Network) -> Result<Bound> {
        let (own, parameters) = network.bind(tape)?;
        let mut target = own.clone();
        for index in parameters.clone() {
            let tensor = tape.program.parameters[index].tensor;
            let [wide, words] = [true, false].map(|wide| tape.twin(tensor, Scale::Like(tensor), wide));
            tape.drafts[wide].start = tape.drafts[tensor].start.clone();
            [wide, words].into_iter().for_each(|copy| tape.program.tensors[copy].lasting = true);
            tape.program.parameters[index].target = Some(wide);
            tape.program.parameters[index].target_words = Some(words);
            target.values_mut().filter(|view| view.tensor == tensor).for_each(|view| view.tensor = words);
        }
        Ok(Bound { parameters, own, target })
    }

    fn policy(&self, tape: &mut Tape, weights: &mut Weights, states: &View) -> Result<View> {
        tape.least = LEAST_ACTIVATION;
        Pass::new(tape, &self.actor, weights, std::slice::from_ref(states), false).run(self.actor.model.outputs[0].1)
    }

    fn value(&self, tape: &mut Tape, weights: &mut Weights, states: &View, actions: &View) -> Result<View> {
        tape.least = LEAST_ACTIVATION.max(self.largest_value);
        let mut inputs = if self.action_first {
            vec![actions.clone(), states.clone()]
        } else {
            vec![states.clone(), actions.clone()]
        };
        if self.critic.model.inputs.len() == 1 {
            inputs = vec![tape.concat(&inputs, 1, &[states.axes[0].0, states.axes[1].0 + actions.axes[1].0])];
        }
        Pass::new(tape, &self.critic, weights, &inputs, false).run(self.critic.model.outputs[0].1)
    }

    fn add_registers(&self, tape: &mut Tape) {
        let settings = &self.host.settings;
        let widest = self.host.actions.iter().fold(0.0, |widest, [low, high]| (high - low).max(widest));
        let reaching = |magnitude: f64| fraction_bits(WORD.bits(), magnitude);
        let operands = [
            (Register::Gamma, settings.gamma, Discount::FRAC_NBITS as i32),
            (Register::Tau, settings.tau, reaching((32.0 * settings.tau).clamp(1.0 / 16.0, 2.0))),
            (Register::Noise, settings.noise, reaching(widest.max(2.0 * settings.noise))),
            (Register::RewardScale, settings.reward_scale, reaching(8.0 * settings.reward_scale)),
        ];
        tape.program.settings.extend(operands.map(|(register, value, fraction)| Setting {
            register,
            reset: Setting::code(fraction, value).unwrap_or(0),
            fraction: Some(fraction),
        }));
        let counts = [
            (Register::ActorRate, (settings.actor_lr as f32).to_bits()),
            (Register::RandomSteps, settings.random_steps),
            (Register::Observations, 0),
            (Register::Head, 0),
        ];
        tape.program.settings.extend(counts.map(|(register, reset)| Setting::whole(register, reset)));
    }

    /// Takes a frame, sends the action, and remembers both.
    fn act(&self, tape: &mut Tape, actor: &mut Bound) -> Result<()> {
        let host = &self.host;
        let count = self.host.actions.len();
        tape.at_site("the action");
        let frame = tape.scaled(&[1, HEADER + host.states], Scale::Fraction(host.state_fraction));
        let [noise, action, copy] = [(); 3].map(|()| tape.scaled(&[1, count], Scale::Fraction(host.action_fraction)));
        // The noise is drawn before the frame is taken, so that it does not delay the action.
        tape.only(Flag::Learning, false, |tape| tape.fill(&noise, 0.0));
        let mut skip = 0;
        tape.only(Flag::Learning, true, |tape| {
            tape.only(Flag::Exploring, true, |tape| {
                let [widths, centres] = [[-1.0, 1.0], [0.5, 0.5]].map(|[of_low, of_high]| {
                    tape.constant(
                        &[count],
                        &host.actions.iter().map(|[low, high]| of_low * low + of_high * high).collect::<Vec<_>>(),
                    )
                });
                tape.receive(&frame);
                tape.product(&action, &widths, Source::Random).plus(&centres).side_effect = SEND;
                skip = tape.here();
                tape.rest();
            });
            let draws = tape.product(&noise, Source::Register(Register::Noise), Source::Random);
            draws.loops.push(Loop { count: NOISE_TERMS, ..Loop::ONCE });
            draws.limits = [Some(-FAR), Some(FAR)];
        });
        tape.receive(&frame);
        let chosen = self.policy(tape, &mut actor.own, &frame.slice(1, HEADER, host.states))?;
        self.send(tape, &chosen, &noise, &action);
        tape.jump(Flag::Learning, false, 0);

        let remember = tape.here();
        tape.program.words[skip].jump = Some(Jump { flag: Flag::Always, wanted: true, to: remember });
        let kept = tape.scaled(&frame.shape(), Scale::Fraction(host.state_fraction));
        tape.copy(&kept, &frame).side_effect = Some(SideEffect::Remember { first: 0 });
        tape.copy(&copy, &action).side_effect = Some(SideEffect::Remember { first: HEADER + host.states });
        tape.event(Event::Observed);
        Ok(())
    }

    /// The action is what the actor chose plus the noise, within its range.
    fn send(&self, tape: &mut Tape, chosen: &View, noise: &View, action: &View) {
        let ranges = &self.host.actions;
        if ranges.iter().any(|range| *range != ranges[0]) {
            for (index, range) in ranges.iter().enumerate() {
                let [chosen, noise, action] = [chosen, noise, action].map(|view| view.slice(1, index, 1));
                tape.copy(&action, &chosen).plus(&noise).limits = range.map(Some);
            }
            tape.copy(action, action).side_effect = SEND;
            return;
        }
        tape.copy(action, chosen).plus(noise).limits = ranges[0].map(Some);
        // A final tanh does this on its way, which saves the pipeline's latency once.
        if let [.., before, last] = &mut tape.program.words[..]
            && let (Some(curve), Some(sum)) = (&mut before.operation, &mut last.operation)
        {
            sum.side_effect = SEND;
            if matches!(curve.kernel, Kernel::Curve(_))
                && Some(curve.out) == sum.b.place()
                && curve.loops.iter().filter(|each| each.count > 1).map(|each| (each.count, each.strides[OUT])).eq(sum
                    .loops
                    .iter()
                    .filter(|each| each.count > 1)
                    .map(|each| (each.count, each.strides[B])))
            {
                curve.loops.iter_mut().for_each(|each| each.strides[EXTRA] = each.strides[OUT]);
                curve.extra = sum.extra;
                curve.out = sum.out;
                curve.limits = sum.limits;
                curve.side_effect = SEND;
                tape.program.words.pop();
            }
        }
    }

    /// So many words from each of `part` entries, starting at the state.
    fn recall(&self, tape: &mut Tape, part: usize, words: usize) -> View {
        tape.at_site("the replay buffer");
        let rows = tape.scaled(&[part, words], Scale::Fraction(self.host.state_fraction));
        tape.copy(&rows, 1.0).kernel = Kernel::Recall { first: HEADER };
        rows
    }

    fn update_critic(&self, tape: &mut Tape, actor: &mut Bound, critic: &mut Bound, part: usize) -> Result<()> {
        let host = &self.host;
        let least = (self.largest_value / 2.0).max(1.0);
        let (mut descent, factor) =
            Descent::begin(tape, critic.parameters.clone(), part * tape.program.parts, 4.0 * least);
        let states = host.states;
        let count = host.actions.len();
        let rows = self.recall(tape, part, 2 * states + count + HEADER);
        let [before, codes, reward, moment, after] = [
            (0, states),
            (states, count),
            (states + count, 1),
            (states + count + 1, 1),
            (states + count + HEADER, states),
        ]
        .map(|(first, words)| rows.slice(1, first, words));
        let action = tape.scaled(&[part, count], Scale::Fraction(host.action_fraction));
        tape.copy(&action, &codes).gain = host.state_fraction - host.action_fraction;
        let up_to = |moment: StepType| Some([0.0, libm::ldexp(f64::from(moment as u8), -host.state_fraction)]);

        let next_action = self.policy(tape, &mut actor.target, &after)?;
        let future = self.value(tape, &mut critic.target, &after, &next_action)?;
        tape.at_site("the TD target");
        let discount = tape.scaled(&[part, 1], Scale::Bounded(1.0));
        tape.product(&discount, Source::Register(Register::Gamma), &moment).test = up_to(StepType::Step);
        let target = tape.times(&discount, &future);
        tape.product(&target, Source::Register(Register::RewardScale), &reward).plus(&target).gain =
            host.state_fraction - host.reward_fraction;

        let first = tape.here();
        let value = self.value(tape, &mut critic.own, &before, &action)?;
        let words = [first, tape.here()];
        tape.at_site("the TD target");
        tape.least = least;
        let error = tape.add(-1.0, &target, &value);
        // An entry that ends an episode starts no transition.
        tape.product(&error, &error, &moment).test = up_to(StepType::Done);
        descent.back(tape, words, vec![Operation::of_views(&value, 2.0 * factor, &error)])?;
        descent.finish(tape, Register::Rate);
        Ok(())
    }

    fn update_actor(&self, tape: &mut Tape, actor: &mut Bound, critic: &mut Bound, part: usize) -> Result<()> {
        let (mut descent, factor) =
            Descent::begin(tape, actor.parameters.clone(), part * tape.program.parts, LEAST_POLICY_GRADIENT);
        let states = self.recall(tape, part, self.host.states);
        let first = tape.here();
        let action = self.policy(tape, &mut actor.own, &states)?;
        let value = self.value(tape, &mut critic.own, &states, &action)?;
        tape.least = LEAST_POLICY_GRADIENT;
        descent.back(tape, [first, tape.here()], vec![Operation::of_views(&value, -factor, 1.0)])?;
        descent.finish(tape, Register::ActorRate);
        Ok(())
    }

    pub(super) fn write(&self, part: usize, batch: usize) -> Result<Tape> {
        let mut tape = Tape::new(batch / part, self.precision.optimizer.lr, 0);
        tape.program.replay = Replay {
            entries: self.host.settings.replay,
            entry_words: HEADER + self.host.states + self.host.actions.len(),
            slot_words: None,
        };
        self.add_registers(&mut tape);
        let mut actor = Self::bind(&mut tape, &self.actor)?;
        let mut critic = Self::bind(&mut tape, &self.critic)?;
        self.act(&mut tape, &mut actor)?;
        tape.jump(Flag::Experienced, false, 0);
        self.update_critic(&mut tape, &mut actor, &mut critic, part)?;
        self.update_actor(&mut tape, &mut actor, &mut critic, part)?;
        tape.event(Event::Updated);
        tape.rest();
        tape.publishing();
        Ok(tape)
    }
}
