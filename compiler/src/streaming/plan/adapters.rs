//! Width changes between stages that deal the same tensor differently.

use super::area::STAGE_AREA;
use crate::limits;
use crate::streaming::design::{Layout, Route};
use num_integer::{gcd, lcm};

/// The layouts to pass through after `from`, each by one route of at most `cycles` steps per frame.
pub fn path(from: Layout, to: Layout, cycles: u64) -> Option<impl Iterator<Item = Layout>> {
    let hops = if from == to {
        [None, None]
    } else if steps(from, to) <= cycles {
        [None, Some(to)]
    } else {
        // Beats that straddle each other cost steps. One beat that holds a whole period straddles nothing.
        let period = Some(lcm(from.row, to.row)).filter(|&period| period <= limits::LANES)?;
        [Some(Layout::new(from.elements, period, period)), Some(to)]
    };
    Some(hops.into_iter().flatten())
}

/// At least the steps of the route: one for each pair of beats that share an element.
fn steps(from: Layout, to: Layout) -> u64 {
    let period = lcm(from.row, to.row);
    let unbroken = |layout: Layout| layout.row == period || layout.row == layout.lanes;
    let shared_ends = if unbroken(from) && unbroken(to) { period.div_ceil(lcm(from.lanes, to.lanes)) } else { 1 };
    (from.beats() + to.beats() - from.elements / period * shared_ends) as u64
}

pub fn area(mut from: Layout, to: Layout, bits: u32, cycles: u64) -> Option<f64> {
    let hops = path(from, to, cycles)?.map(|to| {
        let from = std::mem::replace(&mut from, to);
        let sources = from.lanes / gcd(from.lanes, to.lanes);
        let program = lcm(from.row, to.row) / from.lanes.min(to.lanes);
        STAGE_AREA
            + program as f64 / 2.0
            + f64::from(bits) * (from.lanes as f64 + to.lanes as f64 * (0.5 + sources as f64 / 3.0))
    });
    Some(hops.sum())
}

pub fn route(from: Layout, to: Layout) -> Option<Route> {
    Route::new(&[from], to, from.elements / lcm(from.row, to.row), 0, |element| Some((0, element)))
}
