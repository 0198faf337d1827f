//! The float interpreter: what the source model computes.

use super::elementwise::{self, is_elementwise};
use super::evaluate::evaluate;
use super::graph::Model;
use super::matrix::{narrow, widen};
use super::node::Id;
use super::windows::convolve;
use crate::ir::tensor::Tensor;

impl Model {
    /// Runs one frame: a flat tensor for each input, and one back for each output.
    pub fn run(&self, inputs: &[&[f64]]) -> Vec<Vec<f64>> {
        self.watch(inputs, &mut |_, _| {})
    }

    /// The same, showing the values of every node that is needed and not constant, before they are freed.
    pub fn watch(&self, inputs: &[&[f64]], see: &mut dyn FnMut(Id, &[f64])) -> Vec<Vec<f64>> {
        let values = self.run_keeping(inputs, &self.output_flags(), see);
        let outputs = self.outputs.iter().filter_map(|(_, id)| values[*id].as_ref().or(self.constant(*id)));
        outputs.map(|tensor| tensor.values.clone()).collect()
    }

    /// Runs one frame, and returns the tensor of every node that is needed and not constant.
    pub fn trace(&self, inputs: &[&[f64]]) -> Vec<Option<Tensor>> {
        self.run_keeping(inputs, &vec![true; self.nodes.len()], &mut |_, _| {})
    }

    /// Runs one frame, and returns the tensors of these nodes, and perhaps of others.
    pub fn trace_only(&self, inputs: &[&[f64]], nodes: impl IntoIterator<Item = Id>) -> Vec<Option<Tensor>> {
        let mut kept = vec![false; self.nodes.len()];
        nodes.into_iter().for_each(|id| kept[id] = true);
        self.run_keeping(inputs, &kept, &mut |_, _| {})
    }

    /// A tensor that is not `kept` is freed after its last reader, or overwritten by it.
    fn run_keeping(&self, inputs: &[&[f64]], kept: &[bool], see: &mut dyn FnMut(Id, &[f64])) -> Vec<Option<Tensor>> {
        let mut values: Vec<Option<Tensor>> = vec![None; self.nodes.len()];
        for ((_, id), input) in self.inputs.iter().zip(inputs) {
            let precision = self.precision(&self.nodes[*id]);
            let rounded = Tensor::new(&self.nodes[*id].shape, input.iter().map(|&x| precision.round(x)).collect());
            see(*id, &rounded.values);
            values[*id] = Some(rounded);
        }
        let live = self.live();
        let mut last_reader = vec![0; self.nodes.len()];
        // A loop runs when its end is reached, so what it reads and what it holds are kept.
        let inside = self.inside_loops();
        for &id in &live {
            for &input in &self.nodes[id].inputs {
                last_reader[input] = last_reader[input].max(if inside[id] || inside[input] { usize::MAX } else { id });
            }
        }
        for &id in live.iter().filter(|&&id| !inside[id] && !self.nodes[id].inputs.is_empty()) {
            let node = &self.nodes[id];
            if node.inputs.iter().any(|&input| inside[input] && values[input].is_none()) {
                self.run_loop(id, &inside, &mut values);
            }
            let is_spent = |input: Id| last_reader[input] == id && !kept[input];
            let (first, others) = (node.inputs[0], &node.inputs[1..]);
            let overwrites = is_elementwise(node) && is_spent(first) && !others.contains(&first);
            let reused = values[first].take_if(|own| overwrites && own.values.len() == node.elements());
            let operands = node.inputs[usize::from(reused.is_some())..].iter();
            let operands: Vec<_> = operands.filter_map(|&id| values[id].as_ref().or(self.constant(id))).collect();
            let result = match reused {
                Some(Tensor { mut values, .. }) => {
                    elementwise::apply(node, &mut values, &operands, self.precision(node));
                    Tensor::new(&node.shape, values)
                }
                None => match self.in_float32(node) {
                    Some((slides, filters)) => {
                        crate::interrupt::check();
                        let sums = convolve(&narrow(&operands[0].values), node.shape[0], filters, slides);
                        Tensor::new(&node.shape, widen(&sums))
                    }
                    None => evaluate(node, &operands, self.precision(node)),
                },
            };
            see(id, &result.values);
            values[id] = Some(result);
            node.inputs.iter().filter(|&&input| is_spent(input)).for_each(|&input| values[input] = None);
        }
        for id in live.into_iter().filter(|&id| inside[id]) {
            values[id].iter().for_each(|tensor| see(id, &tensor.values));
        }
        values
    }
}
