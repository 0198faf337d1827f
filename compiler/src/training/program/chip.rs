//! What a host can do with a training engine, whatever runs it.

use super::operations::TensorId;
use super::registers::Register;
use crate::Result;

/// A part of the state that outlasts a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// The parameter itself is field 0, and its moments follow.
    Field {
        parameter: usize,
        field: usize,
    },
    Wide(TensorId),
    /// Its [known words](super::Replay::known_words). A load may give fewer.
    Replay,
    /// One count for each site.
    Saturations,
}

pub struct Exchange {
    pub codes: Vec<i64>,
    /// The reference has none.
    pub timing: Option<Timing>,
}

/// In cycles from the start of an exchange, when the engine is waiting.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    pub first_taken: u64,
    pub given: Vec<u64>,
    /// When it waits again.
    pub cycles: u64,
}

/// Every call starts and ends with the engine waiting.
pub trait Chip {
    fn set(&mut self, register: Register, value: u32) -> Result<()>;
    fn get(&mut self, register: Register) -> Result<u32>;
    /// Parameters and targets take effect once [`Register::Publish`] is set.
    fn load(&mut self, area: Area, codes: &[i64]) -> Result<()>;
    fn dump(&mut self, area: Area) -> Result<Vec<i64>>;
    /// While a model learns, the frames must be whole batches.
    fn exchange(&mut self, frames: &[Vec<i64>]) -> Result<Exchange>;
}
