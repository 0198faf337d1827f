//! A training design: the engine, and what its host must know.

use super::engine::{Engine, EngineGoal, plan_engine};
use super::program::{Agent, AgentRequest, PORT, Supervised, SupervisedRequest};
use crate::Result;
use crate::ir::chain::Chain;
use crate::ir::host::{Decoder, Encoder, Host, Meaning};
use crate::ir::index_map::IndexMap;
use crate::ir::model::{Binary, Rounding, Signature, Unary};
use crate::optimizer::{Rounded, Settings};

/// Ranges are at least so many times what calibration reached.
pub const HEADROOM: f64 = 8.0;
/// Starts the names of the actor's layers and tensors, and of the critic's.
pub const ACTOR: &str = "actor:";
pub const CRITIC: &str = "critic:";

/// An engine, and what its host must know.
pub struct Trainer {
    pub engine: Engine,
    pub task: Task,
    /// As the user gave them.
    pub optimizer: Settings,
    pub rounded: Vec<Rounded>,
}

pub enum Task {
    Supervised(Supervised),
    Agent(Agent),
}

impl Trainer {
    pub fn supervised(
        name: &str,
        request: SupervisedRequest,
        goal: &EngineGoal,
        measure: &dyn Fn(&mut Engine),
    ) -> Result<Self> {
        let optimizer = request.optimizer;
        let workload = request.calibrate()?;
        let engine = plan_engine(name, &workload, goal, measure)?;
        Ok(Self { engine, task: Task::Supervised(workload.host), optimizer, rounded: workload.rounded })
    }

    pub fn agent(name: &str, request: AgentRequest, goal: &EngineGoal, measure: &dyn Fn(&mut Engine)) -> Result<Self> {
        let optimizer = request.optimizer;
        let workload = request.calibrate()?;
        let engine = plan_engine(name, &workload, goal, measure)?;
        Ok(Self { engine, task: Task::Agent(workload.host), optimizer, rounded: workload.rounded })
    }

    /// How the inputs of inference become codes, and its codes outputs.
    pub fn host(&self, [inputs, outputs]: [Vec<Signature>; 2]) -> Host {
        let (taken, given) = match &self.task {
            Task::Supervised(host) => (
                host.inputs.iter().map(|each| each.fraction).collect(),
                host.heads.iter().map(|head| head.output_fraction).collect(),
            ),
            Task::Agent(host) => (vec![host.state_fraction], vec![host.action_fraction]),
        };
        let encoders = inputs.iter().zip(taken).enumerate();
        let encoders = encoders
            .map(|(input, (own, fraction))| Encoder { input, ..port_encoder(own.elements(), real(1, fraction)) });
        let decoders = outputs.into_iter().zip(given).map(|(output, fraction)| Decoder {
            order: port_encoder(output.elements(), 1.0).order,
            meaning: Meaning { scale: vec![real(1, fraction)], offset: vec![0.0] },
            output,
        });
        Host { states: Default::default(), encoders: encoders.collect(), inputs, decoders: decoders.collect() }
    }

    pub fn batch(&self) -> usize {
        self.engine.part * self.engine.program.parts
    }
}

/// For so many values in order on the input port.
pub fn port_encoder(elements: usize, scale: f64) -> Encoder {
    Encoder {
        input: 0,
        order: IndexMap::factor(&Vec::from_iter(0..elements as u32)),
        quantize: Chain::identity().with(Binary::Div, vec![scale]).unary(Unary::Round(Rounding::HalfEven)),
        range: PORT,
        meaning: Some(Meaning { scale: vec![scale], offset: vec![0.0] }),
    }
}

/// The number that a code stands for.
pub fn real(code: i64, fraction: i32) -> f64 {
    code as f64 * 0.5f64.powi(fraction)
}
