//! Lowers the model graph to the integer graph.
//!
//! A tensor of the model is an integer tensor, a chain of element-wise work that is still pending, and the order in
//! which its elements stream. Element-wise operators only extend the chain, and Reshape and Transpose only change the
//! order. A quantizer settles the chain, and so does any operator that needs plain numbers.

mod affine;
mod capacities;
mod elementwise;
mod feedback;
mod joins;
mod lines;
mod lookup;
mod lowerer;
mod masks;
mod movement;
mod norms;
mod order;
mod ranking;
mod reductions;
mod settle;
mod value;
mod windows;
mod writable;

pub use capacities::misfit;

use crate::ir::integer::Capacities;
pub(crate) use crate::ir::weights::recover as recover_weights;

use crate::ir::chain::Chain;
use crate::ir::host::{Decoder, Host, Meaning};
use crate::ir::index_map::IndexMap;
use crate::ir::integer::{self, Capacity, Graph};
use crate::ir::model::{self, Model, Op, Rounding, StateNames, States};
use crate::{Context, Error, Result, limits};
use capacities::CapacityLog;
use lowerer::{Lowerer, Tables};
use std::collections::HashMap;
use value::{Source, Value};

pub fn lower(model: &Model) -> Result<(Graph, Host)> {
    lower_with_states(model, &StateNames::new())
}

/// For hardware that keeps an embedding's table in external memory, at any size.
pub fn lower_with_external_tables(model: &Model) -> Result<(Graph, Host)> {
    lower_with(model, &StateNames::new(), Tables::External, None).map(|(graph, host, _)| (graph, host))
}

/// Feeds outputs back to inputs, from each frame to the next.
pub fn lower_with_states(model: &Model, states: &StateNames) -> Result<(Graph, Host)> {
    lower_with(model, states, Tables::OnChip, None).map(|(graph, host, _)| (graph, host))
}

/// For hardware whose weights a host can write. With `built`, the model must fit hardware that has those capacities.
pub fn lower_writable(model: &Model, built: Option<&[Vec<Capacity>]>) -> Result<(Graph, Host, Capacities)> {
    lower_with(model, &StateNames::new(), Tables::OnChip, Some(CapacityLog { source: model, built, made: Vec::new() }))
}

fn lower_with(
    model: &Model,
    names: &StateNames,
    tables: Tables,
    capacities: Option<CapacityLog>,
) -> Result<(Graph, Host, Capacities)> {
    let model = &model::hoist_quantizers(model)?;
    let states = States::of(model, names)?;
    let between_frames = states.pairs().map(|(input, output)| (model.inputs[input].1, model.outputs[output].1));
    let [inputs, _] = states.ports(model);
    let mut lowerer = Lowerer {
        model,
        tables,
        readers: model.readers(),
        preferred: order::preferred(model),
        values: HashMap::new(),
        origins: HashMap::new(),
        consumers: Vec::new(),
        graph: Graph::default(),
        host: Host { inputs, states: names.clone(), ..Host::default() },
        current: 0,
        nexts: model.nodes.iter().flat_map(model::Node::carried).chain(between_frames).collect(),
        open_feedbacks: Vec::new(),
        capacities,
    };
    let mut is_read_at_the_end = model.output_flags();
    lowerer.nexts.values().for_each(|&next| is_read_at_the_end[next] = true);
    let in_order_of_time = feedback::in_order_of_time(model);
    for id in model.live() {
        lowerer.current = id;
        if in_order_of_time[id] {
            lowerer.put_operands_in_order_of_time().in_node(&model.nodes[id].name)?;
        }
        let value = lowerer.lower_node().in_node(&model.nodes[id].name)?;
        lowerer.values.insert(id, value);
        // Each value holds an order as long as its tensor.
        lowerer.preferred[id] = None;
        for input in &model.nodes[id].inputs {
            if lowerer.readers[*input].last() == Some(&id) && !is_read_at_the_end[*input] {
                lowerer.values.remove(input);
            }
        }
    }
    for (_, (signature, id)) in model.outputs.iter().enumerate().filter(|(output, _)| !states.has_output(*output)) {
        lowerer.current = *id;
        let value = lowerer.values[id].clone();
        let affine = lowerer
            .affine(&value, settle::SUM_BITS)
            .about(&model.nodes[*id].name)
            .within(|| format!("output {:?}", signature.name))?;
        let order = IndexMap::factor(&value.order);
        lowerer.graph.outputs.push(affine.tensor);
        lowerer.host.decoders.push(Decoder {
            output: signature.clone(),
            order,
            meaning: Meaning { scale: affine.scale, offset: affine.offset },
        });
    }
    lowerer.close_feedbacks()?;
    let Lowerer { mut graph, mut host, capacities, .. } = lowerer;
    // The other two passes depend on values.
    let passes: &[fn(&mut Graph)] = match capacities {
        Some(_) => &[integer::fold_padding, integer::trim_borders],
        None => &[integer::merge_clamps, integer::fold_padding, integer::trim_channels, integer::trim_borders],
    };
    for pass in passes.iter().copied().chain([integer::split_concats as fn(&mut Graph)]) {
        let mut kept = graph.prune().into_iter();
        host.encoders.retain(|_| kept.next() == Some(true));
        pass(&mut graph);
    }
    if graph.inputs.is_empty() {
        return Err(Error::unsupported(
            "the outputs depend on states alone",
            "give the model an input that they depend on",
        ));
    }
    if let Some(id) = graph.node_that_mixes_time_steps() {
        return Err(feedback::mixes_time_steps(&graph.nodes[id].name));
    }
    graph.verify().map_err(crate::Violation::internal)?;
    Ok((graph, host, capacities.map_or_else(Vec::new, |log| log.made)))
}

impl Lowerer<'_> {
    fn lower_node(&mut self) -> Result<Value> {
        let value = match &self.node().op {
            Op::Input => self.input()?,
            Op::Constant(_) => return Err(Error::internal("a constant was not folded")),
            Op::Unary(function) => self.operand(0)?.then(|chain| chain.unary(*function)),
            Op::Binary(function) => self.binary(function)?,
            Op::Quantize(quantizer) => self.quantize(*quantizer)?,
            Op::Conv { slides, groups } => self.conv(*slides, *groups)?,
            Op::Dense => self.dense()?,
            Op::Pool { slides, reduction } => self.pool(*slides, *reduction)?,
            Op::Reduce(reduction) => self.reduce(*reduction)?,
            Op::ArgMax { last, .. } => self.arg_max(*last)?,
            Op::Reshape | Op::Carry => self.operand(0)?,
            Op::Previous => self.state(order::natural(self.node().elements())),
            Op::TopK { axis, indices } => self.top_k(*axis, *indices)?,
            Op::Lookup => self.look_up()?,
            Op::Gather { sources, fill } => self.gather(sources, *fill)?,
            Op::Concat { axis } => self.concat(*axis)?,
        };
        if value.chain.terms().len() > limits::CHAIN_TERMS {
            let cause = format!("it ends a chain of more than {} element-wise operations", limits::CHAIN_TERMS);
            return Err(Error::too_large(cause, "put a quantizer into the chain"));
        }
        Ok(value)
    }

    fn input(&mut self) -> Result<Value> {
        let order = self.preferred[self.current].clone().unwrap_or_else(|| order::natural(self.node().elements()));
        if self.nexts.contains_key(&self.current) {
            let value = self.state(order);
            let Some(range) = self.node().dtype.codes() else { return Ok(value) };
            let whole =
                settle::Target { scaled: Chain::identity(), rounding: Rounding::HalfEven, zero: vec![0.0], range };
            return self.codes(value, whole);
        }
        let mut ports = self.model.inputs.iter().filter(|(_, id)| !self.nexts.contains_key(id));
        let input = ports.position(|(_, id)| *id == self.current).unwrap_or(0);
        let source = Source::Host { input, order: order.clone() };
        let value = Value { source, chain: Chain::identity(), order };
        match self.node().dtype.codes() {
            Some(range) => self.encode(&value, Chain::identity(), &Chain::identity(), range),
            None => Ok(value),
        }
    }
}
