//! Operands and weights that do not fit a byte, as sums of terms that do.

use crate::Range;
use crate::systolic::Engine;
use crate::systolic::isa::MOST_PARTS;
use crate::systolic::network::Term;
use itertools::{Itertools, iproduct};

/// A weight as a sum of so many bytes, and of so many more that are worth 256 each.
#[derive(Clone, Copy)]
pub struct Split {
    lower: usize,
    upper: usize,
}

impl Split {
    pub const BYTE: Self = Self { lower: 1, upper: 0 };
    pub const WORD: Self = Self { lower: 1, upper: 1 };

    /// Those that an engine can take, from the cheapest.
    pub fn all(engine: &Engine) -> Vec<Self> {
        let most = if engine.gathers() { MOST_PARTS } else { 1 };
        let bytes = (1..=most).map(|lower| Self { lower, upper: 0 });
        let words = (1..most).filter(|_| engine.wide).map(|upper| Self { lower: 1, upper });
        bytes.chain(words).sorted_by_key(|split| split.parts()).collect()
    }

    pub fn parts(self) -> usize {
        self.lower + self.upper
    }

    pub fn is_wide(self) -> bool {
        self.upper > 0
    }

    pub fn range(self) -> Range {
        let units = (self.lower + 256 * self.upper) as i64;
        Range::new(-128 * units, 127 * units)
    }

    /// The sign with which weights of this span fit.
    pub fn sign(self, span: Range) -> Option<i64> {
        [1, -1].into_iter().find(|sign| [span.low, span.high].iter().all(|end| self.range().contains(sign * end)))
    }

    pub fn part(self, weight: i64, part: usize) -> u8 {
        let (rest, before) = match part {
            0 if self.is_wide() => return weight as u8,
            _ if self.is_wide() => ((weight + 128) >> 8, part as i64 - 1),
            _ => (weight, part as i64),
        };
        (rest - rest.clamp(-128 * before, 127 * before)).clamp(-128, 127) as u8
    }

    /// For operands of one byte or two, from those that are worth least.
    pub fn terms(self, is_wide: bool) -> Vec<Term> {
        let level = |&(part, byte): &(usize, usize)| usize::from(part >= self.lower) + byte;
        let products = iproduct!(0..self.parts(), 0..=usize::from(is_wide)).sorted_by_key(level).collect_vec();
        let term = |(index, &(part, byte)): (usize, &(usize, usize))| Term {
            is_upper: byte == 1,
            part,
            lowers: level(&products[index]) > level(&products[index.saturating_sub(1)]),
        };
        products.iter().enumerate().map(term).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Split;

    #[test]
    fn the_parts_of_every_weight_add_up_to_it() {
        for (lower, upper) in [(1, 0), (2, 0), (4, 0), (1, 1), (1, 3)] {
            let split = Split { lower, upper };
            for weight in split.range().low..=split.range().high {
                let worth = |part: usize| i64::from(split.part(weight, part) as i8) << if part < lower { 0 } else { 8 };
                assert_eq!((0..split.parts()).map(worth).sum::<i64>(), weight);
            }
        }
    }
}
