//! What every unit of the engine is built from.

use super::registers::Registers;
use super::sequencer::Sequencer;
use super::shifts::Shifts;
use super::store::Store;
use crate::builder::{Library, Span, Value};
use hwgen_compiler::training::engine::Engine;

pub struct Context<'a> {
    pub engine: &'a Engine,
    pub sequencer: Sequencer<'a>,
    pub registers: Registers,
    pub library: Library,
    pub shifts: Shifts,
    /// The memories of tensors, and one for each field of the records.
    pub memories: Vec<Store>,
    pub records: Vec<Store>,
    /// Of the longest memory.
    pub addresses: Span,
}

/// A field holds still while its instruction runs, so it meets a value of any stage without being delayed.
pub fn steady(field: Value, like: Value) -> Value {
    field.in_stage(like.stage)
}
