//! Chooses which of an operation's loops run across the array's columns, and which down its rows.
//!
//! The left operand is the same along a row, and the right one down a column. With no loop on the rows, the first row
//! multiplies lane by lane. Lanes read and write together only at a stride that is odd, or zero for a read. A short
//! loop may share the rows with another whose stride leaves it the banks between.

use super::Array;
use crate::training::program::{A, B, DRAWS_IN_A_ROW, EXTRA, Kernel, Loop, OUT, Operation, Source};
use itertools::Itertools;

#[derive(Clone, Copy, PartialEq)]
enum Width {
    Columns,
    UpdateLanes,
    Port,
    One,
}

#[derive(Clone)]
pub struct Mapping {
    /// `a` is the right operand, and the strides below are exchanged to suit.
    pub swapped: bool,
    pub reduce: Vec<Loop>,
    pub columns: Loop,
    pub rows: Loop,
    pub inner_rows: Loop,
    pub outer: Vec<Loop>,
    width: Width,
    is_max: bool,
}

impl Mapping {
    /// How much of `columns` one tile takes.
    pub fn lanes(&self, array: Array) -> usize {
        match self.width {
            Width::Columns => array.columns,
            Width::UpdateLanes => array.update_lanes,
            Width::Port => array.port_lanes(),
            Width::One => 1,
        }
    }

    /// The tiles down `rows`, and the array's rows that each takes. `None` if the array is too low.
    pub fn row_tiles(&self, array: Array) -> Option<[usize; 2]> {
        let slots = self.inner_rows.count.next_power_of_two();
        let tiles = self.rows.count.div_ceil(Some(array.rows / slots).filter(|&each| each > 0)?);
        Some([tiles, if self.is_max { 2 } else { self.rows.count.div_ceil(tiles) * slots }])
    }

    pub fn cycles(&self, array: Array) -> u64 {
        let Some([row_tiles, rows]) = self.row_tiles(array) else { return u64::MAX };
        let tiles = Loop::product(&self.outer) * self.columns.count.div_ceil(self.lanes(array)) * row_tiles;
        let terms = Loop::product(&self.reduce);
        ((tiles - 1) * terms.max(rows) + terms + rows - 1) as u64
    }
}

/// Joins the loops of which one goes on where the other ends.
fn joined(mut loops: Vec<Loop>) -> Vec<Loop> {
    let follows = |outer: Loop, inner: Loop| outer.strides == inner.strides.map(|stride| stride * inner.count as i64);
    let pairs = |count: usize| (0..count).cartesian_product(0..count).filter(|(outer, inner)| outer != inner);
    while let Some((outer, inner)) = pairs(loops.len()).find(|&(outer, inner)| follows(loops[outer], loops[inner])) {
        loops[inner].count *= loops[outer].count;
        loops.remove(outer);
    }
    loops
}

/// Every tile then uses all its lanes' draws, so the generator always moves by as many.
fn is_row_of_draws(operation: &Operation) -> bool {
    let is_row = |each: &Loop| each.count.is_multiple_of(DRAWS_IN_A_ROW) && each.strides == [0, 0, 0, 1];
    operation.test.is_some() && operation.loops.iter().exactly_one().is_ok_and(is_row)
}

/// All the ways to run it, on any array.
pub fn choices(operation: &Operation, has_wide_curves: bool) -> Vec<Mapping> {
    let (reduce, mut kept): (Vec<Loop>, Vec<Loop>) = operation.loops.iter().partition(|each| each.reduces());
    let width = match (operation.kernel, operation.b) {
        (Kernel::Step { .. } | Kernel::Publish { .. }, _) => Width::UpdateLanes,
        (_, Source::Stream) => Width::Port,
        (Kernel::Curve(_), _) if !has_wide_curves => Width::One,
        (_, Source::Random) if is_row_of_draws(operation) => Width::Columns,
        (Kernel::Recall { .. }, _) | (_, Source::Random) => Width::One,
        _ if operation.side_effect.is_some() => Width::One,
        _ => Width::Columns,
    };
    let is_max = matches!(operation.kernel, Kernel::Max { .. });
    let [columns, rows, inner_rows] = [Loop::ONCE; 3];
    let plain = Mapping { swapped: false, reduce, columns, rows, inner_rows, outer: Vec::new(), width, is_max };
    if width != Width::Columns || operation.b == Source::Random {
        let columns = kept.pop().unwrap_or(Loop::ONCE);
        kept.retain(|each| each.count > 1);
        return vec![Mapping { columns, outer: kept, ..plain }];
    }
    kept.retain(|each| each.count > 1);
    let kept = joined(kept);
    // A maximum numbers its terms in their order.
    let reduce = if is_max { plain.reduce.clone() } else { joined(plain.reduce.clone()) };
    let mut choices = Vec::new();
    for swapped in [false, true].into_iter().filter(|&swapped| !swapped || operation.macs() > 0) {
        let exchange = |mut each: Loop| {
            each.strides.swap(A, if swapped { B } else { A });
            each
        };
        let [reduce, kept] = [&reduce, &kept].map(|loops| loops.iter().copied().map(exchange).collect_vec());
        let readable = |stride: i64| stride == 0 || stride % 2 != 0;
        let options = || [None].into_iter().chain((0..kept.len()).map(Some));
        for (across, down, within) in itertools::iproduct!(options(), options(), options()) {
            let taken = [across, down, within];
            let [columns, rows, inner_rows] = taken.map(|at| at.map_or(Loop::ONCE, |at| kept[at]));
            let shares_operands = operation.macs() > 0 && columns.strides[A] == 0 && rows.strides[B] == 0;
            let left_fits = match (down, within) {
                (None, None) => readable(columns.strides[A]),
                (None, Some(_)) => false,
                (Some(_), None) => shares_operands && readable(rows.strides[A]),
                (Some(_), Some(_)) => {
                    let interleave = rows.strides[A].trailing_zeros() == inner_rows.count.next_power_of_two().ilog2();
                    shares_operands && inner_rows.strides[B] == 0 && inner_rows.strides[A] % 2 != 0 && interleave
                }
            };
            if left_fits
                && [B, EXTRA, OUT].iter().all(|&port| readable(columns.strides[port]))
                && taken.iter().flatten().all_unique()
            {
                let outer = (0..kept.len()).filter(|&at| !taken.contains(&Some(at))).map(|at| kept[at]).collect();
                choices.push(Mapping {
                    swapped,
                    reduce: reduce.clone(),
                    columns,
                    rows,
                    inner_rows,
                    outer,
                    width,
                    is_max,
                });
            }
        }
    }
    choices
}

pub fn fastest(choices: &[Mapping], array: Array) -> Option<&Mapping> {
    choices.iter().min_by_key(|mapping| (mapping.cycles(array), mapping.inner_rows.count))
}
