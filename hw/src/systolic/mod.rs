//! The systolic engine as Verilog.
//!
//! ```text
//! control -> mover -> sequencer -> walker -> scalar unit (adds indices) -> scratchpad -> array -> vector unit
//! ```
//!
//! Nothing behind the walker ever stalls, and an instruction drains before the next starts. The program keeps the mover and the
//! compute units off each other's ports, so the scratchpad has no arbiter.

mod array;
mod column;
mod control;
mod mover;
mod operands;
mod rounding;
mod scalar;
mod scratchpad;
mod sequencer;
mod unpack;
mod vector;
mod walker;
mod weights;
mod wires;

use crate::builder::{Module, Pin, merge};
use hwgen_compiler::systolic::Engine;
use hwgen_compiler::{Error, Result};
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// With the cycles from a pass's last step to its last write.
fn modules(engine: &Engine) -> (Vec<(&'static str, Module)>, u64) {
    let units = |use_dsp, to_sums| (vector::build(engine, use_dsp, to_sums), scalar::build(engine, use_dsp));
    let ((vector, _), (scalar, _)) = units(true, 0);
    let spare = engine.dsps.checked_sub(vector.footprint().0.dsp + scalar.footprint().0.dsp);
    let (array, to_sums) = array::build(engine, spare.unwrap_or(engine.dsps));
    let ((vector, to_results), (scalar, to_elements)) = units(spare.is_some(), to_sums);
    // The walker's flags leave a register, and so do the scratchpad's writes.
    let drain = u64::from((to_sums + to_results).max(to_elements)) + 2;
    let modules = vec![
        ("control", control::build(engine)),
        ("mover", mover::build(engine)),
        ("sequencer", sequencer::build(engine)),
        ("walker", walker::build(engine, drain)),
        ("scratchpad", scratchpad::build(engine)),
        ("array", array),
        ("vector_unit", vector),
        ("scalar_unit", scalar),
    ];
    (modules, drain)
}

/// Records the engine's latency and estimated resources.
pub fn measure(engine: &mut Engine) {
    let (modules, drain) = modules(engine);
    engine.drain_cycles = drain;
    engine.resources = modules.iter().map(|(_, module)| module.shallow_footprint().0).sum();
}

/// The Verilog files of a measured engine, by name.
pub fn emit(engine: &Engine) -> Result<BTreeMap<String, String>> {
    let (modules, drain) = modules(engine);
    if drain != engine.drain_cycles {
        return Err(Error::internal("the engine's latency is not the planned one"));
    }
    let top = top(engine, &modules);
    let files: Vec<_> = modules
        .iter()
        .map(|(_, module)| module)
        .chain([&top])
        .collect_vec()
        .into_par_iter()
        .map(Module::print)
        .collect::<Result<_>>()?;
    merge(files)
}

/// Joins the pins that share a name. The others are the engine's ports.
fn top(engine: &Engine, modules: &[(&str, Module)]) -> Module {
    let about = format!(
        "A systolic engine: {} by {} multipliers, and a scratchpad of {} bytes in {} banks.\nIts registers are behind s_axil, and its program and tensors behind m_axi.",
        engine.rows,
        engine.columns,
        engine.scratchpad_bytes(),
        engine.banks
    );
    let mut m = Module::top(engine.name(), &engine.top(), &about, engine.technology);
    let pins = modules.iter().flat_map(|(name, module)| {
        let child = m.instance(name, module.name(), module.pins());
        module.pins().into_iter().map(move |pin| (child, pin))
    });
    let pins: Vec<(usize, Pin)> = pins.collect();
    for name in pins.iter().map(|(_, pin)| &pin.name).unique() {
        let (drivers, readers): (Vec<_>, Vec<_>) =
            pins.iter().filter(|(_, pin)| pin.name == *name).partition(|(_, pin)| pin.is_output);
        let bus = match drivers.first() {
            Some((child, _)) => m.pin(*child, name),
            None => m.input_bus(name, readers[0].1.width),
        };
        readers.iter().for_each(|(child, _)| m.drive(*child, name, bus));
        if readers.is_empty() {
            m.output_bus(name, bus);
        }
    }
    m
}
