//! The requantizer of a sum of two tensors. Its multiplier goes into the two gains, which have 32 bits each.

use super::Lowerer;
use super::requantizer::{Line, Requantizer};
use super::sums::{BYTE, Sums};
use super::view::bias_of;
use crate::Range;
use crate::ir::integer::{Id, Linear, Map, Op, Step};
use itertools::{Itertools, iproduct};

/// The codes that a step gains for each one of its input, if it is one line for all elements.
fn slope(map: &Map) -> Option<f64> {
    match &map.step {
        _ if map.classes.len() > 1 => None,
        Step::Linear(Linear { pieces, shift, .. }) => {
            let [piece] = pieces[map.classes[0] as usize][..] else { return None };
            Some(piece.multiplier as f64 / libm::exp2((*shift).into()))
        }
        Step::Thresholds { thresholds, .. } => {
            let list = &thresholds[map.classes[0] as usize];
            Some((list.len() as f64 - 1.0) / (list.last()? - list.first()?) as f64)
        }
        _ => None,
    }
}

/// The offset with which these gains give each pair of bytes its code.
fn offset_for(gains: [i64; 2], shift: u32, clamp: Range, code: impl Fn(i64, i64) -> i64) -> Option<i64> {
    let (mut least, mut most) = (i64::MIN, i64::MAX);
    for (a, b) in iproduct!(BYTE.low..=BYTE.high, BYTE.low..=BYTE.high) {
        let (code, sum) = (code(a, b), gains[0] * a + gains[1] * b);
        if code > clamp.low {
            least = least.max((code << shift) - sum);
        }
        if code < clamp.high {
            most = most.min(((code + 1) << shift) - 1 - sum);
        }
        (least <= most).then_some(())?;
    }
    Some((clamp.low << shift).clamp(least, most))
}

impl Lowerer<'_> {
    /// The sums with their gains, their requantizer, and the nodes that it covers.
    pub(super) fn requantized_sum(&self, id: Id, mut sums: Sums) -> Option<(Sums, Requantizer, Vec<Id>)> {
        let exact = self.requantizer(id, &sums).and_then(|(requantizer, chain)| {
            // The first gain is the same in every lane.
            let multiplier = requantizer.lines.iter().map(|line| line.multiplier).all_equal_value().ok()?;
            let [first, second] =
                [sums.template.gain, sums.gains[0]].map(|gain| i32::try_from(gain.checked_mul(multiplier)?).ok());
            Some((second.and(first)?, requantizer, chain))
        });
        let Some((gain, requantizer, chain)) = exact else { return self.with_shorter_gains(id, sums) };
        sums.template.gain = gain.into();
        Some((sums, requantizer, chain))
    }

    /// Two bytes have so few sums that gains near the true ones mostly give the same code for all of them.
    fn with_shorter_gains(&self, id: Id, mut sums: Sums) -> Option<(Sums, Requantizer, Vec<Id>)> {
        const MOST_SHIFT: f64 = 40.0;
        let next = self.only_reader(id).filter(|_| sums.terms.len() == 1)?;
        let Op::Map(map) = &self.graph.nodes[next].op else { return None };
        bias_of(self.graph.nodes[next].range)?;
        let (gains, constant) = ([sums.template.gain, sums.gains[0]], sums.constants[0]);
        let code = |a: i64, b: i64| map.apply(gains[0] * a + gains[1] * b + constant, 0);
        let clamp = Range::spanning(iproduct!([BYTE.low, BYTE.high], [BYTE.low, BYTE.high]).map(|(a, b)| code(a, b)));
        let slope = slope(map).filter(|slope| slope.is_normal())?;
        let real = gains.map(|gain| gain as f64 * slope);
        let shift = (30.0 - libm::log2(real[0].abs().max(real[1].abs())).floor()).clamp(0.0, MOST_SHIFT);
        let [first, second] = real.map(|gain| (gain * libm::exp2(shift)).round() as i64);
        let near = iproduct!([0, -1, 1], [0, -1, 1]).map(|(a, b)| [first.saturating_add(a), second.saturating_add(b)]);
        let (short, offset) = near
            .filter(|short| short.iter().all(|&gain| i32::try_from(gain).is_ok()))
            .find_map(|short| Some((short, offset_for(short, shift as u32, clamp, code)?)))?;
        sums.template.gain = short[0];
        sums.gains.fill(short[1]);
        sums.constants.fill(0);
        let line = Line { offset: offset.into(), ..Line::identity(clamp) };
        let requantizer = Requantizer { shift: shift as u32, ..Requantizer::of_line(line, sums.places.len()) };
        Some((sums, requantizer, vec![id, next]))
    }
}
