//! A design as Verilog. Every module is built and printed through rust-hdl.
//!
//! This crate is internal to hwgen: its items may change in any release.

mod blocks;
mod builder;
pub mod engine;
mod stages;
pub mod systolic;
mod top;

use hwgen_compiler::design::Design;
use hwgen_compiler::{Error, Result};
use rayon::prelude::*;
use std::collections::BTreeMap;

/// Builds each stage, and records its latency, memories and resources in the design.
///
/// A latency is never lowered: the stage is padded to it. Returns whether one rose, which outdates the buffers' depths.
pub fn measure(design: &mut Design) -> bool {
    let readers = design.readers();
    let measure_stage = |id: usize| {
        let built = stages::build(design, id, &readers[id]);
        (built.latency, built.startup, built.module.footprint())
    };
    let measured: Vec<_> = (0..design.stages.len()).into_par_iter().map(measure_stage).collect();
    let mut slower = false;
    for (stage, (latency, startup, (resources, memories))) in design.stages.iter_mut().zip(measured) {
        slower |= latency > stage.latency;
        (stage.latency, stage.resources, stage.memories) = (latency, resources, memories);
        design.startup = design.startup.max(startup);
    }
    slower
}

/// The Verilog files and memory images of a measured design, by file name.
pub fn emit(design: &Design) -> Result<BTreeMap<String, String>> {
    let readers = design.readers();
    let print_stage = |id: usize| {
        let built = stages::build(design, id, &readers[id]);
        if built.latency != design.stages[id].latency || built.startup > design.startup {
            return Err(Error::internal(format!("the stage {} is slower than planned", design.stages[id].name)));
        }
        Ok((built.module.pins(), built.module.print()?))
    };
    let printed = (0..design.stages.len()).into_par_iter().map(print_stage).collect::<Result<Vec<_>>>()?;
    let (pins, files): (Vec<_>, Vec<_>) = printed.into_iter().unzip();
    Ok(files.into_iter().flatten().chain(top::build(design, &pins).print()?).collect())
}
