//! Linear upsampling is, along each axis, a gather, a whole weight for each element, and a sum. The array does it all
//! in one pass.

use super::Lowerer;
use super::scalar_code::{Pick, Source};
use super::walks::Part;
use crate::Result;
use crate::ir::index_map::FILL;
use crate::ir::integer::{Id, Linear, Map, Op, Reduce, Step, Window};
use itertools::iproduct;

/// What the scalar unit takes for each element of a weighted tensor.
const SCALAR_CYCLES: usize = 6;

/// One axis. The first reads its tensor as it is.
struct Axis<'a> {
    sources: Option<Vec<u32>>,
    classes: &'a [u32],
    linear: &'a Linear,
    window: &'a Window,
    /// The nodes of the weights and of the sum.
    ids: [Id; 2],
}

/// Lists the elements of the source that make up one of the last axis' results.
fn expand(axes: &[Axis], element: usize, weight: i64, take: &mut dyn FnMut(usize, i64)) {
    let [earlier @ .., Axis { sources, classes, linear, window, .. }] = axes else { return take(element, weight) };
    let Window { slides: [down, across], groups, depth, .. } = **window;
    let (pixel, group) = (element / groups, element % groups);
    let rows = (0..down.kernel).filter_map(|tap| down.source(pixel / across.outputs, tap));
    let columns = (0..across.kernel).filter_map(|tap| across.source(pixel % across.outputs, tap));
    for (y, x, channel) in iproduct!(rows, columns, 0..depth) {
        let own = ((y * across.size + x) * groups + group) * depth + channel;
        let factor = linear.pieces[classes[own % classes.len()] as usize][0].multiplier;
        if factor != 0 {
            let from = sources.as_ref().map_or(own, |sources| sources[own] as usize);
            expand(earlier, from, weight.saturating_mul(factor), take);
        }
    }
}

impl<'a> Lowerer<'a> {
    /// If this map only weighs its elements, for a sum.
    fn axis(&self, id: Id, sources: Option<Vec<u32>>) -> Option<Axis<'a>> {
        let nodes = &self.graph.nodes;
        let sum = self.only_reader(id)?;
        let (Op::Map(Map { classes, step: Step::Linear(linear) }), Op::Window(window)) =
            (&nodes[id].op, &nodes[sum].op)
        else {
            return None;
        };
        let domain = nodes[nodes[id].inputs[0]].range;
        let only_weighs = linear.pieces.iter().all(|pieces| {
            matches!(pieces[..], [piece] if piece.offset == 0
                && i8::try_from(piece.multiplier).is_ok()
                && [domain.low, domain.high].iter().all(|end| linear.clamp.contains(end.saturating_mul(piece.multiplier))))
        });
        let sums = window.reduce == Reduce::Sum && !window.padded() && !window.bipolar;
        (linear.shift == 0 && only_weighs && sums).then_some(Axis { sources, classes, linear, window, ids: [id, sum] })
    }

    fn next_axis(&self, before: &Axis) -> Option<Axis<'a>> {
        let gather = self.only_reader(before.ids[1])?;
        let Op::Gather { sources, .. } = &self.graph.nodes[gather].op else { return None };
        let axis = self.axis(self.only_reader(gather)?, None)?;
        let sources = Some(sources.sources()).filter(|sources| !sources.contains(&FILL))?;
        Some(Axis { sources: Some(sources), ..axis })
    }

    /// Takes a map of a gather, with the sum behind it and with further axes, if that is what they are.
    pub(super) fn blend(&mut self, id: Id) -> Result<bool> {
        let input = self.graph.nodes[id].inputs[0];
        let first = self.axis(id, None).filter(|_| !self.views.contains_key(&input));
        let mut axes: Vec<Axis> = std::iter::successors(first, |before| self.next_axis(before)).take(3).collect();
        while let Some(&Axis { ids: [weighted, sum], .. }) = axes.last() {
            let source: Source = self.source(input)?;
            let elements = self.graph.nodes[sum].elements;
            let channels = num_integer::gcd(source.view.places.len(), elements);
            let parts = |pixel: usize, channel: usize, parts: &mut Vec<(Part, i64)>| {
                expand(&axes, pixel * channels + channel, 1, &mut |element, weight| {
                    parts.push((self.part(&source, Pick::Element(element)), weight));
                });
            };
            let most_cycles = SCALAR_CYCLES * self.graph.nodes[weighted].elements;
            let shape = (elements / channels, (0..channels).collect());
            if let Some(sums) = self.walking(&source.view, shape, most_cycles, parts) {
                axes.iter().flat_map(|axis| axis.ids).for_each(|id| self.done[id] = true);
                self.settle(sum, sums);
                return Ok(true);
            }
            axes.pop();
        }
        Ok(false)
    }
}
