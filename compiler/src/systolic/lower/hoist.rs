//! Narrows wide sums before they move. A map behind a gather or a Concat goes in front of it, where the layer that gives
//! the sums can take it in. A short table gets the clamp that makes its index a byte, and a gather of
//! a Concat reads the parts themselves.

use super::view::{bias_of, digit_form};
use crate::Range;
use crate::ir::index_map::{FILL, IndexMap};
use crate::ir::integer::{Graph, Id, Linear, Map, Node, Op, Reduce, Step, Window};
use crate::ir::tensor::one_period;
use crate::systolic::engine::TABLE_ENTRIES;
use itertools::{Itertools, iproduct};
use std::borrow::Cow;

fn push(graph: &mut Graph, node: Node) -> Id {
    graph.nodes.push(node);
    graph.nodes.len() - 1
}

/// The indices of a table that the vector unit can hold, unless its input is a byte already.
fn short_table(map: &Map, input: &Node) -> Option<Range> {
    let Step::Table { first, tables } = &map.step else { return None };
    let indices = Range::new(*first, first + tables[0].len() as i64 - 1);
    (tables[0].len() <= TABLE_ENTRIES && bias_of(input.range).is_none()).then_some(indices)
}

fn narrows_a_move(node: &Node, input: &Node) -> bool {
    let [own, before] = [node, input].map(|node| digit_form(node.range).0);
    matches!(input.op, Op::Gather { .. } | Op::Concat { .. }) && own < before && own <= 2
}

/// Adds a node for the same step, with other classes and of another tensor.
fn add_before(graph: &mut Graph, node: &Node, map: &Map, classes: Vec<u32>, input: Id) -> Id {
    let Node { elements, row, .. } = graph.nodes[input];
    let op = Op::Map(Map { classes: one_period(classes), step: map.step.clone() });
    add(graph, Node { name: node.name.clone(), op, inputs: vec![input], elements, row, ..*node })
}

/// Adds the move with the map in front of it, if the map then treats all pixels alike.
fn add_hoisted(graph: &mut Graph, node: &Node, map: &Map) -> Option<Id> {
    let moves = Some(&graph.nodes[node.inputs[0]]).filter(|input| narrows_a_move(node, input))?.clone();
    let class = |element: usize| map.classes[element % map.classes.len()];
    let (op, inputs) = match &moves.op {
        Op::Gather { sources, fill } => {
            let before = &graph.nodes[moves.inputs[0]];
            let is_cheap = matches!(before.op, Op::Window(Window { reduce: Reduce::Dot(_), .. }) | Op::Concat { .. });
            (is_cheap || before.elements <= node.elements).then_some(())?;
            let (mut classes, mut new_fill) = (vec![None; before.row], None);
            for (element, source) in sources.sources().into_iter().enumerate() {
                let agrees = match source {
                    FILL => *new_fill.get_or_insert(map.apply(*fill, element)) == map.apply(*fill, element),
                    _ => *classes[source as usize % before.row].get_or_insert(class(element)) == class(element),
                };
                agrees.then_some(())?;
            }
            let classes = classes.into_iter().map(|own| own.unwrap_or(class(0))).collect();
            let op = Op::Gather { sources: sources.clone(), fill: new_fill.unwrap_or(node.range.clamp(0)) };
            (op, vec![add_before(graph, node, map, classes, moves.inputs[0])])
        }
        Op::Concat { chunks } => {
            let turn: usize = chunks.iter().sum();
            let starts = chunks.iter().scan(0, |next, chunk| Some(std::mem::replace(next, *next + chunk)));
            let parts = starts.zip(chunks).map(|(start, &chunk)| {
                let elements = iproduct!((0..node.elements).step_by(turn), start..start + chunk);
                one_period(elements.map(|(before, own)| class(before + own)).collect())
            });
            let parts = moves.inputs.iter().zip(parts).collect_vec();
            let is_by_channel =
                |(input, classes): &(&Id, Vec<u32>)| graph.nodes[**input].row.is_multiple_of(classes.len());
            parts.iter().all(is_by_channel).then_some(())?;
            let inputs = parts.into_iter().map(|(&input, classes)| add_before(graph, node, map, classes, input));
            (moves.op.clone(), inputs.collect())
        }
        _ => return None,
    };
    Some(push(graph, Node { op, inputs, range: node.range, ..moves }))
}

/// Whether it picks some of what a Concat has joined.
fn picks_from_parts(node: &Node, input: &Node) -> bool {
    matches!((&node.op, &input.op), (Op::Gather { .. }, Op::Concat { .. })) && node.elements < input.elements
}

/// Adds a gather of a Concat as a Concat of gathers, if it reads one part only, or wide parts in even turns.
fn add_by_parts(graph: &mut Graph, node: &Node) -> Option<Id> {
    let joined = Some(&graph.nodes[*node.inputs.first()?]).filter(|input| picks_from_parts(node, input))?.clone();
    let (Op::Gather { sources, .. }, Op::Concat { chunks }) = (&node.op, &joined.op) else { return None };
    let ends = chunks.iter().scan(0, |end, chunk| Some(*end + chunk).inspect(|own| *end = *own)).collect_vec();
    let turn = ends[ends.len() - 1];
    let mut picks = vec![Vec::new(); chunks.len()];
    let mut order = Vec::new();
    for source in sources.sources() {
        let (before, within) = (source as usize / turn, source as usize % turn);
        let part = Some(ends.partition_point(|&end| end <= within)).filter(|_| source != FILL)?;
        picks[part].push(((before + 1) * chunks[part] + within - ends[part]) as u32);
        order.push(part);
    }
    let runs = one_period(order.into_iter().dedup_with_count().collect());
    (runs.len() == 1 || bias_of(joined.range).is_none() && runs.iter().map(|(_, part)| part).all_unique())
        .then_some(())?;
    let inputs = runs.iter().map(|&(_, part)| {
        let (input, picks) = (joined.inputs[part], &picks[part]);
        let Node { elements, range, .. } = graph.nodes[input];
        if picks.iter().copied().eq(0..elements as u32) {
            return input;
        }
        let op = Op::Gather { sources: IndexMap::factor(picks), fill: 0 };
        let (elements, row) = (picks.len(), num_integer::gcd(node.row, picks.len()));
        add(graph, Node { name: node.name.clone(), op, inputs: vec![input], elements, row, range, capacity: None })
    });
    let inputs = inputs.collect_vec();
    let op = Op::Concat { chunks: runs.iter().map(|(count, _)| *count).collect() };
    Some(if let [only] = inputs[..] {
        only
    } else {
        push(graph, Node { name: node.name.clone(), op, inputs, ..*node })
    })
}

fn add(graph: &mut Graph, mut node: Node) -> Id {
    if let Some(picked) = add_by_parts(graph, &node) {
        return picked;
    }
    let Op::Map(map) = &node.op else { return push(graph, node) };
    if let Some(moved) = add_hoisted(graph, &node, map) {
        return moved;
    }
    if let Some(range) = short_table(map, &graph.nodes[node.inputs[0]]) {
        let op = Op::Map(Map { classes: vec![0], step: Step::Linear(Linear::exact([(1, 0)], range)) });
        node.inputs =
            vec![add(graph, Node { name: node.name.clone(), op, inputs: node.inputs.clone(), range, ..node })];
    }
    push(graph, node)
}

pub fn hoisted(graph: &Graph) -> Cow<'_, Graph> {
    let may_change = |node: &Node| match (&node.op, node.inputs.first().map(|&input| &graph.nodes[input])) {
        (Op::Map(map), Some(input)) => narrows_a_move(node, input) || short_table(map, input).is_some(),
        (_, input) => input.is_some_and(|input| picks_from_parts(node, input)),
    };
    if graph.has_feedback() || !graph.nodes.iter().any(may_change) {
        return Cow::Borrowed(graph);
    }
    let mut own = Graph::default();
    let mut moved: Vec<Id> = Vec::new();
    for node in &graph.nodes {
        let copy = Node { inputs: node.inputs.iter().map(|&input| moved[input]).collect(), ..node.clone() };
        moved.push(add(&mut own, copy));
    }
    [own.inputs, own.outputs] =
        [&graph.inputs, &graph.outputs].map(|ids| ids.iter().map(|&id| moved[id]).collect_vec());
    own.prune();
    Cow::Owned(own)
}
