//! Where quantizers go: on every tensor that is multiplied, summed or joined, unless it is on a grid already.
//!
//! Chains of element-wise functions get none inside them, and outputs get none, so neither adds error. Only for a
//! systolic engine, whose vector unit looks a curve up by a byte, does a [curve](super::curves) get one before it.

use super::curves::{self, Curve, variables};
use super::request::Engine;
use crate::ir::model::{Binary, Id, Model, Op, Reduction};
use crate::ir::tensor::{DataType, Tensor};
use crate::onnx::Trace;
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// A tensor that gets a quantizer.
pub struct Point {
    pub name: String,
    /// Its node in the source model.
    pub id: Id,
    pub dtype: DataType,
    /// Whether its quantizer could have a scale and an offset for each column, and still be built.
    pub allows_columns: bool,
    /// Both broadcast along one axis. Before its quantizer, the tensor loses the offsets, and is divided by the gains.
    pub offsets: Option<Tensor>,
    pub gains: Option<Tensor>,
    /// The curve that looks it up, and whether the quantizer is for that alone.
    pub curve: Option<Curve>,
    pub is_private: bool,
    /// It only parts two passes of a systolic engine, and has all the bits, so as to add no error.
    pub is_widest: bool,
}

impl Point {
    /// Whether this node of the model reads the tensor through the quantizer.
    pub fn serves(&self, reader: Id) -> bool {
        !self.is_private || self.curve.iter().any(|curve| curve.members.contains(&reader))
    }
}

/// Returns the points in order, and for each node, the point whose grid its values are on.
///
/// Squares that are only summed span twice the bits of their roots, and get a quantizer only where `rounds_squares`.
pub fn find(
    model: &Model,
    trace: &Trace,
    rounds_squares: &dyn Fn(&str) -> bool,
    engine: Engine,
) -> (Vec<Point>, Vec<Option<usize>>) {
    let mut roots: Vec<Id> = Vec::new();
    let mut needs_codes = Vec::new();
    for (id, node) in model.nodes.iter().enumerate() {
        let sources = variables(model, id).map(|input| roots[input]).unique().collect_vec();
        let elementwise = matches!(node.op, Op::Unary(_) | Op::Binary(_) | Op::Reshape);
        roots.push(if elementwise && sources.len() == 1 { sources[0] } else { id });
        let sums =
            matches!(node.op, Op::Conv { .. } | Op::Dense | Op::Reduce(_) | Op::Pool { reduction: Reduction::Sum, .. });
        needs_codes.push(sums || elementwise && sources.len() > 1);
    }
    let operands =
        trace.nodes.iter().filter(|(_, made)| made.clone().any(|id| needs_codes[id])).flat_map(|(node, _)| &node.input);
    // The quantizer behind a lookup moves into its table.
    let looks_up = |made: &std::ops::Range<Id>| made.clone().any(|id| matches!(model.nodes[id].op, Op::Lookup));
    let rows = trace.nodes.iter().filter(|(_, made)| looks_up(made)).flat_map(|(node, _)| &node.output);
    let is_read = |name: &&String| trace.nodes.iter().any(|(node, _)| node.input.contains(name));
    let rows = rows.filter(is_read).filter(|name| model.nodes[trace.tensors[*name]].dtype.is_float());
    let named = operands.chain(rows).filter_map(|name| Some((name.clone(), *trace.tensors.get(name)?)));
    let mut points = named.filter(|(_, id)| model.constant(*id).is_none()).unique().collect_vec();

    let readers = model.readers();
    let operands: HashSet<Id> = points.iter().map(|(_, id)| *id).collect();
    points.retain(|(name, id)| {
        !model.summed_square_of(*id, &readers).is_some_and(|root| operands.contains(&root)) || rounds_squares(name)
    });

    let mut shared: HashSet<Id> = points.iter().map(|(_, id)| *id).collect();
    let (mut curves, mut placed) = (HashMap::new(), HashSet::new());
    if engine == Engine::SystolicWithTables {
        let is_an_operand = |name: &String| trace.nodes.iter().any(|(node, _)| node.input.contains(name));
        curves = curves::find(model, &readers, &roots, &shared);
        let pooled = curves.values().flat_map(|curve| curve.pooled(model, &readers));
        placed.extend(shared.iter().filter_map(|&id| before_positions(model, id)));
        placed.retain(|id| !shared.contains(id) && !matches!(model.nodes[roots[*id]].op, Op::Input));
        let others: HashSet<Id> = pooled.chain(placed.iter().copied()).collect();
        let is_new = |id: &Id| curves.contains_key(id) || others.contains(id);
        let named = trace.tensors.iter().filter(|(name, id)| is_new(id) && is_an_operand(name));
        points.extend(named.map(|(name, id)| (name.clone(), *id)).sorted());
        shared.extend(others);
    }
    let parent = |id: Id| {
        let is_passed_by =
            |own: &Id| !shared.contains(own) && curves.get(own).is_some_and(|own| !own.members.contains(&id));
        match model.nodes[id].op {
            // The largest of a row is taken from each of its elements, which is exact only on their own grid.
            Op::Reduce(Reduction::Max) if engine != Engine::Other => Some(model.nodes[id].inputs[0]),
            _ => parent(model, id).filter(|own| !is_passed_by(own)),
        }
    };

    let mut ids: HashSet<Id> = points.iter().map(|(_, id)| *id).collect();
    let outputs = model.outputs.iter().filter(|(_, id)| !ids.contains(id)).map(|(_, id)| (*id, true, true));
    let starts = points.iter().map(|(_, id)| (*id, false, false)).chain(outputs).collect();
    let inputs = inputs_to_quantize(model, starts, &ids, &needs_codes);
    points
        .extend(model.inputs.iter().filter(|(_, id)| inputs.contains(id)).map(|(input, id)| (input.name.clone(), *id)));
    ids.extend(inputs);

    let mut on_grid: Vec<bool> = Vec::new();
    let mut arrives_on_grid = Vec::new();
    for id in 0..model.nodes.len() {
        arrives_on_grid.push(is_coded(model, id) || parent(id).is_some_and(|parent| on_grid[parent]));
        on_grid.push(arrives_on_grid[id] || ids.contains(&id));
    }
    let points =
        points.into_iter().filter(|(_, id)| !arrives_on_grid[*id]).unique().sorted_by_key(|(_, id)| *id).collect_vec();
    let names = points.iter().map(|(_, id)| *id).counts();
    let points = points.into_iter().map(|(name, id)| {
        let dtype = model.nodes[id].dtype;
        // Each part of a Concat takes its own columns' constants along.
        let parts = if let Op::Concat { .. } = model.nodes[id].op { variables(model, id).collect() } else { vec![id] };
        let starts =
            parts.into_iter().filter(|part| *part == id || !ids.contains(part)).map(|part| (part, true, false));
        let reaches_host = || inputs_to_quantize(model, starts.collect(), &ids, &needs_codes).is_empty();
        Point {
            name,
            id,
            dtype,
            allows_columns: dtype.is_float() && names[&id] == 1 && reaches_host(),
            offsets: None,
            gains: None,
            curve: curves.get(&id).cloned(),
            is_widest: placed.contains(&id),
            is_private: !shared.contains(&id) && curves.contains_key(&id),
        }
    });
    let points = points.collect_vec();

    let own: HashMap<Id, usize> = points.iter().enumerate().rev().map(|(index, point)| (point.id, index)).collect();
    let mut grids: Vec<Option<usize>> = Vec::new();
    for id in 0..model.nodes.len() {
        grids.push(own.get(&id).copied().or_else(|| grids[parent(id)?]));
    }
    (points, grids)
}

/// The operand of a node that adds a constant for each position and channel. The vector unit does that in a pass of its
/// own.
fn before_positions(model: &Model, id: Id) -> Option<Id> {
    let mut constants = model.nodes[id].inputs.iter().filter_map(|&input| model.constant(input));
    let is_by_position = constants.any(|constant| constant.shape.iter().filter(|&&size| size > 1).count() > 1);
    variables(model, id).next().filter(|_| is_by_position && matches!(model.nodes[id].op, Op::Binary(Binary::Add)))
}

fn is_coded(model: &Model, id: Id) -> bool {
    matches!(model.nodes[id].op, Op::Quantize(_)) || matches!(model.nodes[id].op, Op::Input) && !model.nodes[id].raw
}

fn has_scalar_operand(model: &Model, id: Id) -> bool {
    model.nodes[id].inputs[1..]
        .iter()
        .all(|&input| model.constant(input).is_some_and(|constant| constant.values.len() == 1))
}

/// The operand, if the node keeps its values on one grid.
fn parent(model: &Model, id: Id) -> Option<Id> {
    let keeps = match model.nodes[id].op {
        Op::Reshape | Op::Gather { .. } | Op::Pool { reduction: Reduction::Max, .. } => true,
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div) => has_scalar_operand(model, id),
        _ => false,
    };
    keeps.then(|| model.nodes[id].inputs[0])
}

/// Inputs that need a quantizer of their own, as no later one can be moved up to the host.
///
/// `open` has the nodes to search up from. With each: whether the way down to the quantizer differs by element, and
/// whether it is closed.
fn inputs_to_quantize(
    model: &Model,
    mut open: Vec<(Id, bool, bool)>,
    points: &HashSet<Id>,
    needs_codes: &[bool],
) -> HashSet<Id> {
    let mut seen = HashSet::new();
    let mut inputs = HashSet::new();
    while let Some((id, uneven, closed)) = open.pop() {
        let (uneven, closed) = match &model.nodes[id].op {
            _ if needs_codes[id] || is_coded(model, id) || !seen.insert((id, uneven, closed)) => continue,
            Op::Input => {
                inputs.extend(closed.then_some(id));
                continue;
            }
            Op::Binary(_) => (uneven || !has_scalar_operand(model, id), closed),
            Op::Gather { sources, .. }
                if sources.len() == model.nodes[model.nodes[id].inputs[0]].elements()
                    && sources.iter().all_unique() =>
            {
                (uneven, closed)
            }
            Op::Gather { .. } | Op::Concat { .. } => (uneven, closed || uneven),
            Op::Pool { .. } | Op::ArgMax { .. } | Op::TopK { .. } => (uneven, true),
            _ => (uneven, closed),
        };
        open.extend(variables(model, id).filter(|input| !points.contains(input)).map(|input| (input, uneven, closed)));
    }
    inputs
}
