//! The walk and the weight image of a folded window.

use super::fold::WindowFold;
use super::picks;
use crate::ir::integer::{Capacity, Reduce, Window};
use crate::streaming::design::{Image, LoopSpec, Role, Scan, ScanOp, Tap, Walk};
use itertools::{Itertools, iproduct};

#[derive(Clone, Copy, PartialEq)]
enum Index {
    Output(usize),
    Kernel(usize),
    Group,
    Filter,
    Channel,
}
use Index::{Channel, Filter, Group, Kernel, Output};

/// The loops, outermost first, with their counts.
fn loops(window: &Window, fold: &WindowFold) -> [(Index, usize); 7] {
    let order = match (fold.slots, &window.reduce) {
        (false, _) => [Output(0), Output(1), Group, Filter, Kernel(0), Kernel(1), Channel],
        (true, Reduce::Dot(_)) => [Output(0), Output(1), Kernel(0), Kernel(1), Group, Channel, Filter],
        (true, _) => [Output(0), Kernel(0), Output(1), Kernel(1), Group, Channel, Filter],
    };
    order.map(|index| {
        let count = match index {
            Output(axis) => window.slides[axis].outputs,
            Kernel(axis) => window.slides[axis].kernel / fold.ports[axis],
            Group => window.groups.div_ceil(fold.groups),
            Filter => window.filters.div_ceil(fold.pe),
            Channel => window.depth.div_ceil(fold.simd),
        };
        (index, count)
    })
}

fn walk(window: &Window, fold: &WindowFold, role: impl Fn(Index) -> Role) -> Walk {
    let slides = window.slides;
    let beats = fold.input(window).beats();
    let pixel = beats / window.input_pixels();
    let pitch = [slides[1].size * pixel, pixel];
    let along = |role, axis: usize, count: usize, step: usize| LoopSpec {
        coordinates: Some((axis, (0..count).map(|index| (index * step) as i64).collect())),
        ..LoopSpec::strided(role, count, step * pitch[axis])
    };
    let specs = loops(window, fold).map(|(index, count)| match index {
        Output(axis) => along(role(index), axis, count, slides[axis].stride),
        Kernel(axis) => along(role(index), axis, count, slides[axis].dilation * fold.ports[axis]),
        Group => LoopSpec::strided(role(index), count, window.depth.div_ceil(fold.simd)),
        Filter => LoopSpec::strided(role(index), count, 0),
        Channel => LoopSpec::strided(role(index), count, 1),
    });
    let taps = iproduct!(0..fold.ports[0], 0..fold.ports[1]).map(|(row, column)| {
        let [y, x] = [row * slides[0].dilation, column * slides[1].dilation];
        Tap {
            offset: (y * pitch[0] + x * pitch[1]) as i64,
            coordinates: vec![y as i64 - slides[0].pad as i64, x as i64 - slides[1].pad as i64],
        }
    });
    let base = -((slides[0].pad * pitch[0] + slides[1].pad * pitch[1]) as i64);
    Walk::new(beats, base, specs.into(), taps.collect(), slides.map(|slide| slide.size as i64).into())
}

pub fn scan(window: &Window, fold: &WindowFold, capacity: Option<Capacity>) -> Scan {
    if let (Some(lanes), Reduce::Dot(weights)) = (fold.sparse_lanes, &window.reduce) {
        return super::sparse::scan(window, fold, lanes, weights);
    }
    let walk = walk(window, fold, |index| match index {
        Output(_) => Role::Position,
        Group | Filter => Role::Filter,
        Kernel(_) | Channel => Role::Reduce,
    });
    let op = match &window.reduce {
        Reduce::Dot(weights) => products(window, fold, weights, capacity),
        Reduce::Sum => ScanOp::Sum,
        Reduce::Max => ScanOp::Max,
    };
    Scan { walk, groups: fold.groups, simd: fold.simd, pe: fold.pe, fill: window.fill, bipolar: window.bipolar, op }
}

/// For each step of the loops that are not positions, the filter and the place in it of each multiplier's weight.
fn weight_places(window: &Window, fold: &WindowFold, mut visit: impl FnMut(usize, usize, Option<usize>)) {
    let loops = loops(window, fold).into_iter().filter(|(index, _)| !matches!(index, Output(_))).collect_vec();
    let mut step = vec![0; loops.len()];
    let level = |wanted: Index| loops.iter().position(|(index, _)| *index == wanted).unwrap_or(0);
    let levels = [Group, Filter, Channel, Kernel(0), Kernel(1)].map(level);
    let lanes = iproduct!(0..fold.groups, 0..fold.pe, 0..fold.ports[0], 0..fold.ports[1]).collect_vec();
    loop {
        let [groups, filters, channels, rows, columns] = levels.map(|level| step[level]);
        for &(group, filter, row, column) in &lanes {
            let tap = (rows * fold.ports[0] + row) * window.slides[1].kernel + columns * fold.ports[1] + column;
            for channel in channels * fold.simd..(channels + 1) * fold.simd {
                let place = (channel < window.depth).then_some(tap * window.depth + channel);
                visit(groups * fold.groups + group, filters * fold.pe + filter, place);
            }
        }
        let Some(moving) = (0..loops.len()).rfind(|&level| step[level] + 1 < loops[level].1) else { return };
        step[moving] += 1;
        step[moving + 1..].iter_mut().for_each(|index| *index = 0);
    }
}

/// An unused output lane repeats the last filter, so that its result stays in range and bipolar weights stay bipolar.
fn products(window: &Window, fold: &WindowFold, weights: &[i32], capacity: Option<Capacity>) -> ScanOp {
    let mut fields = Vec::new();
    let length = window.taps() * window.depth;
    weight_places(window, fold, |group, filter, place| {
        let filter = group.min(window.groups - 1) * window.filters + filter.min(window.filters - 1);
        fields.push(place.map_or(0, |place| weights[filter * length + place]));
    });
    let taps = fold.ports[0] * fold.ports[1];
    let beats = fold.groups * fold.pe * taps;
    let Some(pattern) = fold.pattern else { return ScanOp::Dot(Image::pack_in(capacity, &fields, beats * fold.simd)) };
    let slots = picks::in_pattern(&fields, [taps, fold.simd], pattern);
    ScanOp::Sparse(picks::pack(&slots, beats * pattern.places(fold.simd)))
}

/// The stage that copies each window out, and the dense layer that takes its elements in that order.
pub fn copy_then_dense(
    window: &Window,
    fold: &WindowFold,
    lanes: usize,
    weights: &[i32],
) -> (Scan, Window, WindowFold) {
    let one_filter = Window { filters: 1, reduce: Reduce::Sum, ..*window };
    let copying = WindowFold { simd: lanes, pe: 1, slots: false, ..*fold };
    let walk = walk(&one_filter, &copying, |_| Role::Position);
    let mut order = Vec::new();
    weight_places(&one_filter, &copying, |_, _, place| order.extend(place));
    let reordered = iproduct!(weights.chunks(order.len()), &order).map(|(filter, &place)| filter[place]).collect();
    let (dense, dense_fold) = fold.after_copy(window);
    let copy = Scan { walk, groups: 1, simd: lanes, pe: 1, fill: window.fill, bipolar: false, op: ScanOp::Copy };
    (copy, Window { reduce: Reduce::Dot(reordered), ..dense }, dense_fold)
}
