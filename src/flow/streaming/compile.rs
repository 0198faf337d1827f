//! The way from an ONNX model to a finished design.

use super::weights;
use hwgen_compiler::ir::integer::Graph;
use hwgen_compiler::ir::model::StateNames;
use hwgen_compiler::onnx::proto::ModelProto;
use hwgen_compiler::optimizer::UnitRequest;
use hwgen_compiler::streaming::design::Design;
use hwgen_compiler::streaming::design::Pins;
use hwgen_compiler::streaming::plan::{Effort, Network, plan};
use hwgen_compiler::streaming::plan_unit;
use hwgen_compiler::target::Goal;
use hwgen_compiler::{Error, Result, lower, onnx};
use hwgen_hw::streaming::measure;
use hwgen_sim::streaming::sizing::{TRIAL_BUDGET, shrink_buffers, size_for_a_schedule};
use std::collections::BTreeMap;

pub struct Compiled {
    /// Empty for an optimizer unit, whose reference is its rule.
    pub graph: Graph,
    pub design: Design,
}

#[derive(Default)]
pub struct Options {
    /// The top module, and the start of every other module's name.
    pub top: Option<String>,
    /// By layer.
    pub pins: BTreeMap<String, Pins>,
    pub writable_weights: bool,
    pub states: StateNames,
    /// See [`Network::cycles_are_of_stages`].
    pub cycles_are_of_stages: bool,
    /// Only its resources are wanted, so a large design's buffers get less time to shrink.
    pub is_for_comparison: bool,
    /// See [`Network::suggests_parts`].
    pub suggests_parts: bool,
}

pub fn compile(source: &ModelProto, name: &str, goal: Goal) -> Result<Compiled> {
    compile_with(source, name, goal, &Options::default())
}

pub fn compile_with(source: &ModelProto, name: &str, goal: Goal, options: &Options) -> Result<Compiled> {
    let model = onnx::import(source)?;
    let (graph, host, capacities) = match options.writable_weights {
        true if !options.states.is_empty() => {
            return Err(Error::bad_setting(
                "a design with --state has no writable weights",
                "leave out --writable-weights",
            ));
        }
        true => lower::lower_writable(&model, None).map(|(graph, host, capacities)| (graph, host, Some(capacities)))?,
        false => lower::lower_with_states(&model, &options.states).map(|(graph, host)| (graph, host, None))?,
    };
    let network = Network {
        name,
        graph: &graph,
        host: &host,
        macs: model.macs(),
        pins: &options.pins,
        capacities: capacities.as_ref(),
        counts_products: true,
        cycles_are_of_stages: options.cycles_are_of_stages,
        suggests_parts: options.suggests_parts && !options.writable_weights,
    };
    drop(model);
    let trial_budget = if options.is_for_comparison { TRIAL_BUDGET / 10 } else { TRIAL_BUDGET };
    let mut design = plan(&network, goal, &|design, effort| finish(design, effort, trial_budget))?;
    design.name = options.top.clone().unwrap_or(design.name);
    design.top.clone_from(&options.top);
    let signature = capacities.map(|_| weights::signature(&design)).transpose()?;
    design.loader.iter_mut().zip(signature).for_each(|(loader, signature)| loader.signature = signature);
    Ok(Compiled { graph, design })
}

pub fn compile_unit(request: &UnitRequest) -> Result<Compiled> {
    let mut design = plan_unit(request)?;
    finish(&mut design, Effort::Full, TRIAL_BUDGET)?;
    Ok(Compiled { graph: Graph::default(), design })
}

/// Depths follow from latencies, and a deep buffer is slower to read. Latencies only rise, so this ends.
fn finish(design: &mut Design, effort: Effort, trial_budget: i64) -> Result<()> {
    measure(design);
    let mut steady = size_for_a_schedule(design);
    while measure(design) {
        steady = steady.resize(design);
    }
    if effort == Effort::Full {
        shrink_buffers(design, &steady, trial_budget);
        while measure(design) {
            steady = steady.resize(design);
            shrink_buffers(design, &steady, trial_budget);
        }
    }
    Ok(())
}
