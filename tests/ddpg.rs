//! DDPG agents: their updates against the definition, their Verilog, and the commands.

mod support;

use hwgen::flow::Backend;
use hwgen::flow::training::Session;
use hwgen_compiler::onnx::write::Setting::Int;
use hwgen_compiler::onnx::{import, proto::ModelProto};
use hwgen_compiler::optimizer::{Kind, Settings, WidthRequest};
use hwgen_compiler::target::Stalls;
use hwgen_compiler::target::bus::Bus;
use hwgen_compiler::training::engine::{Area, EngineGoal};
use hwgen_compiler::training::program::{
    self, AgentRequest, AgentSettings, Freeze, Register, Spaces, StepType, export,
};
use hwgen_compiler::training::{ACTOR, CRITIC, Task, Trainer, real};
use hwgen_testbenches::Simulator;
use itertools::Itertools;
use proptest::prelude::*;
use std::collections::BTreeMap;
use support::cli::{SAMPLES, Scratch, UNTRAINED_ACTOR, UNTRAINED_CRITIC};
use support::learning::{assert_trainers_agree, engine_goal, stored};
use support::networks::{Network, Tensor};
use support::problems::{optimizers, seeds};

type Values = BTreeMap<String, Vec<f64>>;

const SETTINGS: AgentSettings = AgentSettings {
    actor_lr: 0.0625,
    gamma: 0.75,
    tau: 0.25,
    batch: 6,
    replay: 5,
    noise: 0.1,
    random_steps: 1,
    reward_scale: 0.5,
};

fn layer(net: &mut Network, x: &Tensor, outputs: usize, function: &str) -> Tensor {
    let sums = net.dense(x, outputs, 8);
    net.apply(function, &sums, &[], &[])
}

/// An actor and a critic. The action joins the critic at its first or its second layer.
fn networks(seed: u64, [states, actions]: [usize; 2], late: bool) -> [ModelProto; 2] {
    let [mut actor, mut critic] = [seed, !seed].map(|seed| Network { float: true, ..Network::new(seed) });
    let state = actor.input("state", &[1, states]);
    let hidden = layer(&mut actor, &state, 5, "Relu");
    let action = layer(&mut actor, &hidden, actions, "Tanh");
    let (state, given) = (critic.input("state", &[1, states]), critic.input("action", &[1, actions]));
    let first = if late { layer(&mut critic, &state, 4, "Relu") } else { state };
    let both = Tensor {
        shape: vec![1, first.shape[1] + actions],
        ..critic.apply("Concat", &first, &[&given.name], &[("axis", Int(1))])
    };
    let hidden = layer(&mut critic, &both, 6, "Relu");
    let value = critic.dense(&hidden, 1, 8);
    [actor.finish(&[&action]), critic.finish(&[&value])]
}

fn agent(
    sources: &[ModelProto; 2],
    actions: Vec<[f64; 2]>,
    optimizer: Settings,
    settings: AgentSettings,
    goal: EngineGoal,
) -> Trainer {
    let [actor, critic] = [(0, ACTOR), (1, CRITIC)]
        .map(|(at, prefix)| program::Network::new(&sources[at], prefix, &Freeze::default()).unwrap());
    let spaces = Spaces { states: vec![vec![1.0; actor.model.inputs[0].0.elements()]], actions, largest_reward: 1.0 };
    let request = AgentRequest {
        actor,
        critic,
        optimizer,
        widths: WidthRequest::default(),
        settings,
        headroom: 8.0,
        spaces: &spaces,
    };
    Trainer::agent("test", request, &goal, &hwgen_hw::training::measure).unwrap()
}

fn run(source: &ModelProto, values: &Values, inputs: &[&[f64]]) -> Vec<f64> {
    import(&export(source, "", values)).unwrap().run(inputs).remove(0)
}

/// One step of SGD, by finite differences.
fn descend(source: &ModelProto, names: &Values, rate: f64, loss: impl Fn(&Values) -> f64) -> Values {
    let before: Values = stored(source).into_iter().filter(|(name, _)| names.contains_key(name)).collect();
    let slope = |name: &String, at: usize| {
        let [below, above] = [-1e-3, 1e-3].map(|step| {
            let mut values = before.clone();
            values.get_mut(name).unwrap()[at] += step;
            loss(&values)
        });
        (above - below) / 2e-3
    };
    before
        .iter()
        .map(|(name, values)| {
            (name.clone(), values.iter().enumerate().map(|(at, value)| value - rate * slope(name, at)).collect())
        })
        .collect()
}

/// The parameters and the targets of one network.
fn held(session: &mut Session, prefix: &str) -> [Values; 2] {
    let program = &session.trainer.engine.program;
    [false, true].map(|target| {
        let own = program.parameters.iter().enumerate().filter_map(|(parameter, each)| {
            let tensor = each.target.unwrap();
            let (area, fraction) = if target {
                (Area::Wide(tensor), program.tensors[tensor].fraction)
            } else {
                (Area::Field { parameter, field: 0 }, each.fraction)
            };
            let codes = session.chip.dump(area).unwrap();
            Some((
                each.name.strip_prefix(prefix)?.into(),
                each.places.sources().iter().map(|&at| real(codes[at as usize], fraction)).collect(),
            ))
        });
        own.collect()
    })
}

fn assert_close(own: &Values, wanted: &Values, within: f64) {
    for (name, values) in wanted {
        assert!(
            values.iter().zip(&own[name]).all(|(a, b)| (a - b).abs() < within),
            "{name}: {:?} for {values:?}",
            own[name]
        );
    }
}

#[test]
fn one_update_is_ddpg() {
    for (seed, moment) in (1..).zip([StepType::Step, StepType::Done, StepType::Start, StepType::Step]) {
        let (sources, rate) = (networks(seed, [3, 2], seed % 2 == 0), 0.03125);
        let trainer = agent(
            &sources,
            vec![[-1.0, 1.0]; 2],
            Settings { lr: rate, ..Settings::new(Kind::Sgd) },
            SETTINGS,
            engine_goal(4 * seed),
        );
        let (Task::Agent(host), [actor, critic]) = (&trainer.task, &sources) else { unreachable!() };
        let mut session = Session::start(&trainer, Backend::Cycle, Stalls::none()).unwrap();
        let (before, after, reward, unchanged) = ([0.5, -0.75, 1.0], [0.25, 0.875, -0.5], -0.75, Values::new());
        let action = session
            .learn(&[host.frame(0.0, StepType::Start, &before)])
            .unwrap()
            .codes
            .iter()
            .map(|&code| real(code, host.action_fraction))
            .collect_vec();
        session.learn(&[host.frame(reward, moment, &after)]).unwrap();
        let ([own_actor, actor_target], [own_critic, critic_target]) =
            (held(&mut session, ACTOR), held(&mut session, CRITIC));

        let future = run(critic, &unchanged, &[&after, &run(actor, &unchanged, &[&after])])[0];
        let target =
            SETTINGS.reward_scale * reward + if moment == StepType::Step { SETTINGS.gamma * future } else { 0.0 };
        let weight = f64::from(moment != StepType::Start);
        let new_critic = descend(critic, &own_critic, rate, |values| {
            weight * (run(critic, values, &[&before, &action])[0] - target).powi(2)
        });
        let new_actor = descend(actor, &own_actor, SETTINGS.actor_lr, |values| {
            -run(critic, &new_critic, &[&before, &run(actor, values, &[&before])])[0]
        });
        for (source, own, own_target, wanted) in
            [(critic, own_critic, critic_target, new_critic), (actor, own_actor, actor_target, new_actor)]
        {
            assert_close(&own, &wanted, 5e-4);
            let start = stored(source);
            let follow = |(name, values): (String, Vec<f64>)| {
                (
                    name.clone(),
                    values.iter().zip(&start[&name]).map(|(new, old)| old + SETTINGS.tau * (new - old)).collect(),
                )
            };
            assert_close(&own_target, &wanted.into_iter().map(follow).collect(), 2e-4);
        }
    }
}

#[test]
fn actions_are_random_then_noisy_and_then_the_actors_own() {
    let (sources, state) = (networks(9, [2, 2], false), [0.5, 0.25]);
    let settings = AgentSettings { actor_lr: 0.0, random_steps: 1000, batch: 1, ..SETTINGS };
    let trainer = agent(&sources, vec![[-2.0, 2.0], [-3.0, 1.5]], Settings::new(Kind::Sgd), settings, engine_goal(2));
    let (Task::Agent(host), own) = (&trainer.task, run(&sources[0], &Values::new(), &[&state])) else { unreachable!() };
    let mut session = Session::start(&trainer, Backend::Cycle, Stalls::none()).unwrap();
    for (mean, spread, updates) in [(-0.75, 4.5 / 12f64.sqrt(), 0), (own[1], settings.noise, 1000)] {
        let codes = session.learn(&vec![host.frame(0.0, StepType::Step, &state); 1000]).unwrap().codes;
        let offsets = codes.chunks(2).map(|action| real(action[1], host.action_fraction) - mean).collect_vec();
        let [first, second] = [1, 2].map(|power| offsets.iter().map(|offset| offset.powi(power)).sum::<f64>() / 1000.0);
        assert!(first.abs() < 0.1 * spread && (second.sqrt() / spread - 1.0).abs() < 0.07, "{first} {second}");
        assert_eq!(session.chip.get(Register::Updates).unwrap(), updates);
    }
    let (actions, _) = session.infer([&state[..]; 2].into_iter()).unwrap();
    assert!(
        actions[0] == actions[1] && actions[0].iter().zip(&own).all(|(a, b)| (a - b).abs() < 2e-3),
        "{actions:?} {own:?}"
    );
    assert_eq!(
        [Register::Updates, Register::Observations].map(|register| session.chip.get(register).unwrap()),
        [1000, 2000]
    );
}

proptest! {
    #![proptest_config(support::cases(1))]

    #[test]
    fn the_verilog_acts_and_learns_as_the_simulators_do(
        sizes in [1..6usize, 1..4usize],
        uneven: bool,
        late: bool,
        batch in 1..4usize,
        replay in 2..9usize,
        optimizer in optimizers(),
        multipliers in 2..10u64,
        seed in seeds(),
    ) {
        let ranges = (0..sizes[1]).map(|at| [-1.0, if uneven { 0.5 + at as f64 } else { 1.0 }]).collect();
        let settings = AgentSettings { batch, replay, ..SETTINGS };
        let trainer = agent(&networks(seed, sizes, late), ranges, optimizer, settings, engine_goal(multipliers));
        assert_trainers_agree(&trainer, Some(Simulator::Verilator), seed);
    }
}

/// Seven observations wrap a buffer of five, so some transitions reach from its last slot to its first.
#[test]
fn a_replay_buffer_in_external_memory_changes_no_bit() {
    let sources = networks(3, [4, 2], false);
    for (bytes_per_cycle, batch, simulator) in [(3, 3, Some(Simulator::Verilator)), (16, 67, None)] {
        let [inside, outside] = [None, Some(Bus { bytes_per_cycle, latency: 5 })].map(|bus| {
            let goal = EngineGoal { bus, ..engine_goal(8) };
            agent(&sources, vec![[-1.0, 1.0]; 2], Settings::new(Kind::Sgd), AgentSettings { batch, ..SETTINGS }, goal)
        });
        let (own, wanted) = (assert_trainers_agree(&outside, simulator, 3), assert_trainers_agree(&inside, None, 3));
        own.check("the external buffer", &wanted, &outside).unwrap();
        // The critic takes two entries for each sample and the actor one, and the newest is stored.
        assert_eq!(outside.engine.traffic().replay as usize, (3 * batch + 1) * 4 * outside.engine.slot_size());
    }
}

#[test]
fn a_million_entries_leave_the_chip_and_a_checkpoint_holds_only_those_that_are_filled() {
    let scratch = Scratch::new();
    let build = "--env pendulum --device xc7z020 --multipliers 4 --batch 4 --random-steps 8 --bandwidth 8 --replay";
    let build = |entries: &str| scratch.json(&[&BUILD[..], &build.split(' ').collect_vec(), &[entries]].concat());
    let memory = &build("1000000")["external_memory"];
    let slots = ["address", "stride"].map(|key| memory["replay"][key].as_u64().unwrap());
    assert_eq!(memory["bytes"], slots[0] + 1_000_000 * slots[1]);
    assert_eq!(memory["bytes_per_update"]["replay"], 13 * slots[1]);
    let train = |flags: &str| {
        scratch.line(&format!("train agent --env pendulum --export out.onnx {flags}"));
        scratch.bytes("out.onnx")
    };
    // A resumed run starts a new episode, as an unbroken one does here.
    train("--steps 200 --checkpoint kept.json");
    assert!(train("--steps 9 --resume kept.json --engine reference") == train("--steps 209"));
    assert!(scratch.bytes("kept.json").len() < 1_000_000);
    assert!(build("64")["external_memory"]["replay"].is_null());
    scratch.refuses(&["train", "agent", "--env", "pendulum", "--resume", "kept.json"], &["does not belong"]);
}

#[test]
fn the_critics_gradient_reaches_the_action_and_not_the_state() {
    let trainer =
        agent(&networks(1, [7, 2], false), vec![[-1.0, 1.0]; 2], Settings::new(Kind::Sgd), SETTINGS, engine_goal(4));
    let program = &trainer.engine.program;
    let into_joined = program.words.iter().flat_map(|word| &word.operation).filter(|each| {
        let is_gradient = program.sites[each.site].starts_with("the gradient of critic");
        is_gradient && each.macs() > 0 && each.out.offset == 7
    });
    // Two actions, from six hidden units.
    assert_eq!(into_joined.map(|each| each.macs() as usize).collect_vec(), [trainer.engine.part * 2 * 6]);
}

const BUILD: [&str; 5] = ["ddpg", UNTRAINED_ACTOR, UNTRAINED_CRITIC, "-o", "agent"];

#[test]
#[ignore = "slow"]
fn the_agent_fits_the_part_and_swings_the_pendulum_up() {
    let scratch = Scratch::new();
    let report = scratch.json(&[&BUILD[..], &["--env", "pendulum", "--device", "xc7z020"]].concat());
    assert!(report["action_latency_cycles"].as_u64().unwrap() <= 500);
    let run = scratch.json(&["train", "agent", "--env", "pendulum", "--steps", "8000", "--plot", "returns.svg"]);
    let returns = run["returns"].as_array().unwrap().iter().map(|total| total.as_f64().unwrap()).collect_vec();
    assert!(
        returns[..5].iter().sum::<f64>() / 5.0 < -900.0 && returns[35..].iter().sum::<f64>() / 5.0 > -400.0,
        "{returns:?}"
    );
    assert_eq!(run["saturations"], serde_json::json!([]));
    assert!(String::from_utf8(scratch.bytes("returns.svg")).unwrap().contains("return of an episode"));
}

#[test]
fn sizes_that_do_not_fit_are_refused() {
    let (scratch, pendulum) = (Scratch::new(), [&BUILD[..], &["--env", "pendulum"]].concat());
    let [actor, critic] = networks(1, [4, 2], false);
    scratch.save("actor.onnx", &actor);
    scratch.save("critic.onnx", &critic);
    scratch.refuses(&["ddpg", UNTRAINED_ACTOR, "critic.onnx", "--env", "pendulum"], &["state of 3", "[4, 2]"]);
    scratch.refuses(&["ddpg", UNTRAINED_CRITIC, UNTRAINED_ACTOR, "--env", "pendulum"], &["actor first"]);
    scratch.refuses(&["ddpg", "actor.onnx", "critic.onnx", "--env", "pendulum"], &["state of 4", "3 and 1"]);
    scratch.refuses(&["ddpg", "actor.onnx", "critic.onnx", "--calibrate", SAMPLES], &["size 4"]);
    scratch.refuses(
        &[&pendulum[..], &["--device", "xc7z020", "--replay", "100000"]].concat(),
        &["replay buffer of 100000 entries", "280"],
    );
    scratch.refuses(&[&pendulum[..], &["--replay", "2000000"]].concat(), &["replay buffer", "--bandwidth"]);
    scratch.refuses(&[&pendulum[..], &["--replay", "4000000000"]].concat(), &["replay buffer"]);
    scratch.run(&[&BUILD[..], &["--calibrate", SAMPLES, "--multipliers", "4"]].concat());
    scratch.refuses(&["train", "agent", "--env", "pendulum", "--tau", "0.9"], &["--tau", "register holds"]);
}

#[test]
fn a_child_that_fails_gets_a_clear_error_and_leaves_the_checkpoint() {
    let scratch = Scratch::new();
    let script = r#"
        echo '{"protocol":1,"state_low":[-1,-1,null],"state_high":[1,1,null],"action_low":[-2],"action_high":[2]}'
        count=0
        while read -r request; do
            count=$((count + 1))
            if [ $count = "$1" ]; then eval "$2"; fi
            ends=$([ $((count % 10)) = 0 ] && echo true || echo false)
            echo '{"state":[0.5,-0.5,'$((count % 7))'],"reward":-1,"terminated":'$ends',"truncated":false}'
        done"#;
    std::fs::write(scratch.path("world.sh"), script).unwrap();
    scratch.run(
        &[&BUILD[..], &["--env-command", "sh world.sh 0", "--multipliers", "4", "--batch", "2", "--replay", "64"]]
            .concat(),
    );
    let train =
        ["train", "agent", "--steps", "27", "--random-steps", "4", "--checkpoint", "kept.json", "--env-command"];
    assert_eq!(
        scratch.json(&[&train[..], &["sh world.sh 0"]].concat())["returns"],
        serde_json::json!([-9.0, -9.0, -9.0])
    );
    let kept = scratch.bytes("kept.json");
    let failures = [
        ("sh world.sh 5 'exit 3'", "ended (exit status: 3)"),
        ("sh world.sh 5 'echo hello'", "sent \"hello\""),
        (r#"sh world.sh 1 "echo '{\"state\":[1]}'""#, "state of 1 values"),
        ("sh world.sh 5 'exec sleep 60'", "within 5 seconds"),
        ("no-such-program", "cannot start"),
    ];
    for (command, said) in failures {
        scratch.refuses(&[&train[..], &[command, "--resume", "kept.json", "--env-timeout", "5"]].concat(), &[said]);
        assert!(scratch.bytes("kept.json") == kept);
    }
    assert_eq!(scratch.json(&[&train[..], &["sh world.sh 0", "--resume", "kept.json"]].concat())["steps"], 54);
}
