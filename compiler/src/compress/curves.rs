//! The curves that a systolic engine looks up by a byte, and which therefore get a quantizer in front.

use crate::ir::model::{Binary, Id, Model, Op, Reduction, Unary};
use std::collections::{BTreeSet, HashMap, HashSet};

/// A curve is tried in so many steps for each unit, so far on either side of zero.
const PROBES: i32 = 8;
const REACH: i32 = 32;
/// A steeper one, such as a root or a logarithm, would lose too much to a byte.
const STEEPEST: f64 = 2.0;
/// Where a curve has come within this share of its span of where it ends, its input is cut off.
const FLAT: f64 = 1.0 / (1 << 16) as f64;

/// The scalar unit takes fewer than a word of elements in less time than a table takes to load.
const LEAST_ELEMENTS: usize = 16;

/// Below and above.
type Bounds = [Option<f64>; 2];

#[derive(Clone)]
pub struct Curve {
    /// Its nodes, from the one that it starts at.
    pub members: BTreeSet<Id>,
    /// The values beyond which it is flat, and which its quantizer need not tell apart.
    pub bounds: Bounds,
}

impl Curve {
    /// Its results that a MaxPool reads. A curve that is not monotonic would otherwise be pooled in fixed point.
    pub fn pooled(&self, model: &Model, readers: &[Vec<Id>]) -> Vec<Id> {
        let pools = |&reader: &Id| matches!(model.nodes[reader].op, Op::Pool { reduction: Reduction::Max, .. });
        self.members.iter().copied().skip(1).filter(|&id| readers[id].iter().any(pools)).collect()
    }
}

pub fn variables(model: &Model, id: Id) -> impl Iterator<Item = Id> {
    model.nodes[id].inputs.iter().copied().filter(|&input| model.constant(input).is_none())
}

fn is_line(model: &Model, id: Id) -> bool {
    match model.nodes[id].op {
        Op::Reshape | Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) => variables(model, id).count() == 1,
        Op::Binary(Binary::Div) => model.constant(model.nodes[id].inputs[1]).is_some(),
        _ => false,
    }
}

/// A requantizer does lines, and the clamps around them.
fn bends(model: &Model, id: Id) -> bool {
    match model.nodes[id].op {
        Op::Unary(Unary::Round(_)) => false,
        Op::Binary(Binary::Min | Binary::Max | Binary::AtLeast | Binary::Reached(_)) => {
            variables(model, id).count() > 1
        }
        _ => !is_line(model, id),
    }
}

/// The value of each member, given that of the first. Of constants that differ by element, the first stands for all.
fn evaluate(model: &Model, members: &BTreeSet<Id>, x: f64) -> HashMap<Id, f64> {
    let mut values = HashMap::new();
    for &id in members {
        let operand = |index: usize| {
            let input = model.nodes[id].inputs[index];
            model.constant(input).map_or_else(|| values[&input], |constant| constant.values[0])
        };
        let value = match &model.nodes[id].op {
            _ if values.is_empty() => x,
            Op::Unary(function) => function.apply(operand(0)),
            Op::Binary(function) => function.apply(operand(0), operand(1)),
            _ => operand(0),
        };
        values.insert(id, value);
    }
    values
}

/// Where all the `ends` have become flat. `None` if one is too steep.
fn bounds(model: &Model, members: &BTreeSet<Id>, ends: &[Id]) -> Option<Bounds> {
    let at = |x: f64| Some(evaluate(model, members, x)).map(|values| ends.iter().map(|end| values[end]).collect());
    let apart = |a: &Vec<f64>, b: &Vec<f64>| a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f64>();
    let side = |sign: f64| {
        let place = |probe: i32| sign * f64::from(probe) / f64::from(PROBES);
        let probes: Vec<Vec<f64>> = (0..=REACH * PROBES).map(|probe| at(place(probe))).collect::<Option<_>>()?;
        let is_gentle =
            |pair: &[Vec<f64>]| apart(&pair[0], &pair[1]) * f64::from(PROBES) <= STEEPEST * ends.len() as f64;
        probes.windows(2).all(is_gentle).then_some(())?;
        let far = at(sign * 1e6)?;
        let span = probes.iter().map(|own| apart(own, &probes[0])).fold(0.0, f64::max).min(1.0);
        let flat = probes[1..].iter().rev().take_while(|own| apart(own, &far) <= FLAT * span).count() as i32;
        Some((flat > 0).then(|| place(REACH * PROBES + 1 - flat)))
    };
    Some([side(-1.0)?, side(1.0)?])
}

/// The node at which each curve starts, if a quantizer follows it. `roots` has the source of each element-wise chain.
pub fn find(model: &Model, readers: &[Vec<Id>], roots: &[Id], points: &HashSet<Id>) -> HashMap<Id, Curve> {
    let mut is_quantized = vec![false; model.nodes.len()];
    for id in (0..model.nodes.len()).rev() {
        let passes_on = |reader: Id| {
            roots[reader] != reader
                || matches!(model.nodes[reader].op, Op::Gather { .. } | Op::Concat { .. } | Op::Carry)
                || matches!(model.nodes[reader].op, Op::Pool { reduction: Reduction::Max, .. })
        };
        is_quantized[id] = points.contains(&id) || readers[id].iter().any(|&own| passes_on(own) && is_quantized[own]);
    }
    let is_output = model.output_flags();
    let curve = |root: Id| {
        let next = |&id: &Id| match readers[id][..] {
            [reader] if !points.contains(&id) && is_line(model, reader) => Some(reader),
            _ => None,
        };
        let start = std::iter::successors(Some(root), next).last()?;
        let (mut members, mut open) = (BTreeSet::new(), BTreeSet::from([start]));
        while let Some(id) = open.pop_first() {
            if id == start || variables(model, id).all(|input| members.contains(&input)) {
                members.insert(id);
                open.extend(
                    readers[id].iter().filter(|&&own| roots[own] == root && (id == start || !points.contains(&id))),
                );
            }
        }
        let is_a_curve = members.iter().skip(1).any(|&id| bends(model, id) && is_quantized[id]);
        (is_a_curve && model.nodes[start].elements() >= LEAST_ELEMENTS && model.nodes[start].dtype.is_float())
            .then_some(())?;
        // Other readers of the start do without its quantizer, unless they need one too.
        let is_read_outside = |id: Id| is_output[id] || readers[id].iter().any(|own| !members.contains(own));
        let ends = members.iter().copied().filter(|&id| points.contains(&id) || id != start && is_read_outside(id));
        let bounds = bounds(model, &members, &ends.collect::<Vec<_>>())?;
        let operands = members.iter().skip(1).flat_map(|&id| &model.nodes[id].inputs);
        let is_alike = operands.filter_map(|&id| model.constant(id)).all(|constant| constant.uniform().is_some());
        Some((start, Curve { members, bounds: if is_alike { bounds } else { [None; 2] } }))
    };
    let gives_sums = |&id: &Id| {
        let op = &model.nodes[id].op;
        roots[id] == id
            && matches!(op, Op::Conv { .. } | Op::Dense | Op::Binary(_) | Op::Gather { .. } | Op::Concat { .. })
    };
    model.live().into_iter().filter(gives_sums).filter_map(curve).collect()
}
