//! Drives a training engine: on a data set, or in an environment.

mod checkpoint;
mod child;
pub mod environment;
pub mod episodes;
pub mod epochs;
mod pendulum;
pub mod plot;
pub mod report;
pub mod samples;
mod session;
pub mod verify;

pub use checkpoint::Progress;
pub use session::{Backend, Session};

use hwgen_compiler::Result;
use hwgen_compiler::engine::{Engine, EngineGoal, plan_engine};
use hwgen_compiler::optimizer::{Rounded, Settings};
use hwgen_compiler::train::{Agent, AgentRequest, Supervised, SupervisedRequest};
use serde::{Deserialize, Serialize};

/// Ranges are at least so many times what calibration reached.
pub const HEADROOM: f64 = 8.0;
/// Starts the names of the actor's layers and tensors, and of the critic's.
pub const ACTOR: &str = "actor:";
pub const CRITIC: &str = "critic:";

/// An engine, and what its host must know.
#[derive(Serialize, Deserialize)]
pub struct Trainer {
    pub engine: Engine,
    pub task: Task,
    /// As the user gave them.
    pub optimizer: Settings,
    pub rounded: Vec<Rounded>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Supervised(Supervised),
    Agent(Agent),
}

impl Trainer {
    pub fn supervised(name: &str, request: SupervisedRequest, goal: &EngineGoal) -> Result<Self> {
        let (optimizer, course) = (request.optimizer, request.calibrate()?);
        let engine = plan_engine(name, &course, goal, &hwgen_hw::engine::measure)?;
        Ok(Self { engine, task: Task::Supervised(course.host), optimizer, rounded: course.rounded })
    }

    pub fn agent(name: &str, request: AgentRequest, goal: &EngineGoal) -> Result<Self> {
        let (optimizer, apprentice) = (request.optimizer, request.calibrate()?);
        let engine = plan_engine(name, &apprentice, goal, &hwgen_hw::engine::measure)?;
        Ok(Self { engine, task: Task::Agent(apprentice.host), optimizer, rounded: apprentice.rounded })
    }

    pub fn batch(&self) -> usize {
        self.engine.part * self.engine.program.parts
    }
}

/// The number that a code stands for.
pub fn real(code: i64, fraction: i32) -> f64 {
    code as f64 * 0.5f64.powi(fraction)
}
