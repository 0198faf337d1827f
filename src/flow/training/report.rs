//! A training engine's part of the report.

use crate::format::Stored;
use crate::format::files::MEMORY;
use crate::format::report::OptimizerReport;
use crate::format::report::training::*;
use hwgen_compiler::ir::index_map::IndexMap;
use hwgen_compiler::ir::model::Signature;
use hwgen_compiler::training::engine::{Area, Engine};
use hwgen_compiler::training::program::{Head, Loss, PORT, Register, Setting, StepType, WIDE, WORD};
use hwgen_compiler::training::{Task, Trainer, real};

fn field(name: &'static str, elements: usize, fraction: i32) -> Field {
    Field { name, tensor: None, elements, scale: real(1, fraction), shape: vec![elements], choices: None }
}

fn of_tensor(name: &'static str, tensor: &Signature, fraction: i32) -> Field {
    Field { tensor: Some(tensor.name.clone()), shape: tensor.shape.clone(), ..field(name, tensor.elements(), fraction) }
}

fn wanted(Head { output, loss, wanted_fraction, .. }: &Head) -> Field {
    match loss {
        Loss::Mse => of_tensor("targets", output, *wanted_fraction),
        Loss::CrossEntropy => {
            Field { tensor: Some(output.name.clone()), choices: Some(output.elements()), ..field("label", 1, 0) }
        }
    }
}

pub fn ports(trainer: &Trainer) -> [Port; 2] {
    let [taken, given] = match &trainer.task {
        Task::Supervised(host) => {
            let inputs = host.inputs.iter().map(|each| of_tensor("input", &each.input, each.fraction));
            let outputs = host.heads.iter().map(|head| of_tensor("output", &head.output, head.output_fraction));
            [
                [inputs.clone().chain(host.heads.iter().map(wanted)).collect(), inputs.collect()],
                [vec![field("loss", 1, host.loss_fraction)], outputs.collect()],
            ]
        }
        Task::Agent(host) => {
            let frame = vec![
                field("reward", 1, host.reward_fraction),
                Field { choices: Some(StepType::Start as usize + 1), ..field("moment", 1, 0) },
                field("state", host.states, host.state_fraction),
            ];
            [frame, vec![field("action", host.actions.len(), host.action_fraction)]]
                .map(|fields| [fields.clone(), fields])
        }
    };
    let port = |name, direction, lanes: usize, lane_bits: u32, [learning, inference]: [Vec<Field>; 2]| {
        let beats = learning.iter().map(|field| field.elements).sum::<usize>().div_ceil(lanes);
        Port { name, direction, width: lanes * lane_bits as usize, beats, lane_bits, learning, inference }
    };
    [
        port("s_axis", "in", trainer.engine.port_lanes(), PORT.bits(), taken),
        port("m_axis", "out", 1, WIDE.bits(), given),
    ]
}

fn external_memory(engine: &Engine) -> Option<ExternalMemory> {
    let external = engine.external?;
    let traffic = engine.traffic();
    Some(ExternalMemory {
        bytes: external.bytes(engine.program.parts),
        port_bits: 8 * external.beat_bytes,
        bytes_per_cycle: external.bus.usable(external.beat_bytes),
        latency_cycles: external.bus.latency,
        image: engine.has_records_outside().then_some(MEMORY),
        replay: engine
            .window(Area::Replay)
            .outside
            .map(|first| ReplaySlots { address: 4 * first, stride: 4 * engine.slot_size() }),
        bytes_per_update: Traffic {
            activations: traffic.activations,
            weights: traffic.weights,
            moments: traffic.moments,
            targets: traffic.targets,
            replay: traffic.replay,
            total: traffic.total(),
        },
    })
}

pub fn details(trainer: &Trainer) -> Details {
    let engine = &trainer.engine;
    let program = &engine.program;
    let update = engine.iteration(true);
    let updates_per_second = engine.technology.clock_mhz * 1e6 / update.cycles as f64;
    let task = match &trainer.task {
        Task::Supervised(host) => TaskReport::Supervised {
            loss: Stored::store(&host.heads[0].loss),
            cycles_per_sample: update.cycles as f64 / trainer.batch() as f64,
        },
        Task::Agent(host) => TaskReport::Agent {
            ddpg: Stored::store(&host.settings),
            action_latency_cycles: update.last_given - update.first_taken,
            acceptance_cycles: update.first_taken,
            control_rate_hz: updates_per_second,
        },
    };
    let fixed = [Register::Busy, Register::Space, Register::Address, Register::Data]
        .map(|register| Setting::whole(register, 0));
    let mut settings = [&fixed, &program.settings[..]].concat();
    settings.sort_by_key(|setting| setting.register as usize);
    let registers = settings.iter().map(|setting| RegisterReport {
        name: setting.register.name(),
        offset: 4 * setting.register as usize,
        reset: setting.reset,
        scale: setting.fraction.map(|fraction| real(1, fraction)),
    });
    let tensors = program.parameters.iter().enumerate().map(|(parameter, each)| {
        let window = engine.window(Area::Field { parameter, field: 0 });
        let order = IndexMap { base: 0, ..each.places.clone() }.strides();
        let address = window.outside.unwrap_or(window.first) + each.places.base as usize;
        TensorReport {
            name: each.name.clone(),
            shape: each.shape.clone(),
            space: window.outside.is_none().then_some(window.space),
            address,
            order,
            scale: real(1, each.fraction),
        }
    });
    let statistics = program.statistics.iter().map(|each| {
        let window = engine.window(Area::Wide(each.tensor));
        TensorReport {
            name: each.name.clone(),
            shape: vec![window.words],
            space: Some(window.space),
            address: window.first,
            order: Some(vec![[window.words as i64, 1]]),
            scale: real(1, program.tensors[each.tensor].fraction),
        }
    });
    let parameters: usize = program.parameters.iter().map(|parameter| parameter.places.count()).sum();
    Details {
        ports: ports(trainer),
        array: Stored::store(&engine.array),
        batch: trainer.batch(),
        samples_at_once: engine.part,
        cycles_per_update: update.cycles,
        macs_per_update: update.macs,
        multiplier_use: update.macs as f64 / (update.cycles as f64 * engine.array.multipliers() as f64),
        updates_per_second,
        parameters,
        bytes_moved_per_update: (parameters as u64
            * u64::from(2 * program.rule.state_bits() + WIDE.bits() + WORD.bits()))
        .div_ceil(8),
        update_unit: Stored::store(&engine.updater),
        external_memory: external_memory(engine),
        statistics: statistics.collect(),
        optimizer: OptimizerReport::new(&trainer.optimizer, &trainer.rounded, &program.rule),
        task,
        registers: registers.collect(),
        tensors: tensors.collect(),
        sites: program.sites.clone(),
    }
}
