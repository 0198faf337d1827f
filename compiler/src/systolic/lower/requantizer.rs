//! Re-encodes a chain of maps in the form that the vector unit has: multiply, add, shift, clamp, and look up.

use super::view::{bias_of, wide_bias_of};
use crate::Range;
use crate::ir::integer::{Map, Step};
use crate::systolic::engine::{Engine, TABLE_ENTRIES};
use crate::systolic::isa::lane;
use itertools::Itertools;
use std::borrow::Cow;

const MULTIPLIERS: Range = Range::of_type(32, true);
/// These leave room in 64 bits to move the results by a few bytes' worth.
const MOST_SHIFT: u32 = 52;
const MOST_SUM: i128 = 1 << 62;

/// `clamp((x * multiplier + offset) >> shift)`.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub multiplier: i64,
    pub offset: i128,
    pub clamp: Range,
    pub odd: bool,
}

#[derive(Clone, Debug)]
pub struct Requantizer {
    /// One for each channel.
    pub lines: Vec<Line>,
    pub shift: u32,
    pub ties: Option<u32>,
    /// For each channel, the result for each of the line's codes from `first` on.
    pub tables: Option<Vec<Vec<i64>>>,
    pub first: i64,
    /// Its results need two bytes.
    pub is_wide: bool,
}

impl Line {
    pub fn identity(clamp: Range) -> Self {
        Self { multiplier: 1, offset: 0, clamp, odd: false }
    }

    /// Gives results that are so much higher.
    pub fn raised(self, by: i64, shift: u32) -> Self {
        let clamp = Range::new(self.clamp.low + by, self.clamp.high + by);
        Self { offset: self.offset + (i128::from(by) << shift), clamp, odd: self.odd != (by % 2 != 0), ..self }
    }

    /// Totals wrap, so the offset may too.
    pub fn bytes(self) -> [u8; lane::WIDE_BYTES] {
        let mut bytes = [0; lane::WIDE_BYTES];
        let fields = [
            (lane::MULTIPLIER, self.multiplier.into()),
            (lane::OFFSET, self.offset),
            (lane::LOW, self.clamp.low.into()),
            (lane::HIGH, self.clamp.high.into()),
            (lane::ODD, self.odd.into()),
        ];
        for (places, value) in fields {
            places.iter().zip(value.to_le_bytes()).for_each(|(&place, byte)| bytes[place] = byte);
        }
        bytes
    }
}

pub fn tie_mask(shift: u32, ties: Option<u32>) -> i64 {
    ties.map_or(0, |guard| (1 << shift) - (1 << guard))
}

impl Requantizer {
    /// The same line for each channel, with no rounding.
    pub fn of_line(line: Line, channels: usize) -> Self {
        Self { lines: vec![line; channels], shift: 0, ties: None, tables: None, first: 0, is_wide: false }
    }

    /// For the longest start of the chain that has this form, and ends in a byte or, on a wide engine, in two. Also
    /// returns how many maps that is. Each map comes with the range of its results.
    pub(super) fn fit(
        domain: Range,
        maps: &[(&Map, Range)],
        (channels, lowered): (usize, u32),
        engine: &Engine,
    ) -> Option<(Self, usize)> {
        // A total that moves down between terms holds so many more bits.
        let most_total = MOST_SUM << (engine.total_bits() - 64 + lowered);
        let maps = &maps[..maps.iter().take_while(|(map, _)| channels.is_multiple_of(map.classes.len())).count()];
        let mut lines = vec![(Self::of_line(Line::identity(domain), channels), domain)];
        for (map, range) in maps {
            let (own, before) = &lines[lines.len() - 1];
            let Some(next) = own.then(map, [domain, *before], most_total, engine) else { break };
            lines.push((next, *range));
        }
        let narrow = lines.iter().rposition(|(_, range)| bias_of(*range).is_some()).map(|done| {
            let (own, range) = lines[done].clone();
            let end =
                (done..maps.len()).rfind(|&index| bias_of(maps[index].1).is_some()).map_or(done, |index| index + 1);
            (own.tabulated(&maps[done..end], range), end)
        });
        let wide = lines.iter().rposition(|(_, range)| engine.wide && wide_bias_of(*range).is_some());
        let wide = wide.filter(|&done| narrow.as_ref().is_none_or(|(_, end)| done > *end));
        wide.map(|done| (Self { is_wide: true, ..lines.swap_remove(done).0 }, done)).or(narrow)
    }

    /// The same results with a shift of at least so much, if the multipliers leave room.
    pub fn shifting(mut self, least: u32) -> Option<Self> {
        let more = least.saturating_sub(self.shift);
        for line in &mut self.lines {
            line.multiplier = Some(line.multiplier << more).filter(|&own| MULTIPLIERS.contains(own))?;
            line.offset <<= more;
        }
        Some(Self { shift: self.shift + more, ..self })
    }

    /// Follows exact lines with one more line.
    fn then(&self, map: &Map, [domain, range]: [Range; 2], most_total: i128, engine: &Engine) -> Option<Self> {
        let (outer, shift, ties): (Vec<Line>, _, _) = match &map.step {
            _ if self.shift > 0 => return None,
            // The hardware knows exact ties only, but a longer multiplier may need none.
            Step::Linear(linear) if engine.gathers() && linear.ties > Some(0) => {
                through_all(&rises(&map.step, range).filter(|_| bias_of(range).is_none())?, range)?
            }
            Step::Linear(linear) if linear.pieces.iter().all(|pieces| pieces.len() == 1) => {
                let lines = linear.pieces.iter().flatten().map(|piece| Line {
                    multiplier: piece.multiplier,
                    offset: piece.offset,
                    clamp: linear.clamp,
                    odd: piece.odd,
                });
                (lines.collect(), linear.shift, linear.ties)
            }
            Step::Thresholds { base, thresholds } if bias_of(range).is_none() => {
                through_all(&thresholds.iter().map(|list| (*base, list.into())).collect_vec(), range)?
            }
            Step::Table { .. } if bias_of(range).is_none() => through_all(&rises(&map.step, range)?, range)?,
            _ => return None,
        };
        let compose = |(inner, &class): (&Line, &u32)| {
            let outer = outer[class as usize];
            let multiplier = inner.multiplier.checked_mul(outer.multiplier).filter(|&own| MULTIPLIERS.contains(own))?;
            let offset = inner.offset.checked_mul(outer.multiplier.into())?.checked_add(outer.offset)?;
            let ends = [domain.low, domain.high].map(|x| i128::from(x) * i128::from(multiplier) + offset);
            let clamp = Range::spanning([inner.clamp.low, inner.clamp.high].map(|x| map.step.apply(x, class as usize)));
            let fits = shift <= MOST_SHIFT && ends.iter().all(|&end| end.abs() <= most_total);
            fits.then_some(Line { multiplier, offset, clamp, odd: outer.odd })
        };
        let lines = self.lines.iter().zip(map.classes.iter().cycle()).map(compose).collect::<Option<_>>()?;
        Some(Self { lines, shift, ties, tables: None, first: 0, is_wide: false })
    }

    /// Follows lines that give bytes with any maps. What only moves and clamps them needs no table.
    fn tabulated(self, maps: &[(&Map, Range)], range: Range) -> Self {
        if maps.is_empty() {
            return self;
        }
        let at = |channel: usize, x: i64| maps.iter().fold(x, |x, (map, _)| map.apply(x, channel));
        let moved = |(channel, line): (usize, &Line)| {
            let Range { low, high } = line.clamp;
            let by = (low..high).find(|&x| at(channel, x) != at(channel, x + 1)).map_or(0, |x| at(channel, x) - x);
            let clamp = Range::new(at(channel, low), at(channel, high));
            let same = (low..=high).all(|x| at(channel, x) == clamp.clamp(x + by));
            same.then(|| Line { clamp, ..line.raised(by, self.shift) })
        };
        if let Some(lines) = self.lines.iter().enumerate().map(moved).collect() {
            return Self { lines, ..self };
        }
        let period =
            maps.iter().map(|(map, _)| map.classes.len()).max().filter(|&most| most == 1).unwrap_or(self.lines.len());
        let table = |channel| (range.low..=range.high).map(|x| at(channel, x)).collect_vec();
        Self { tables: Some((0..period).map(table).collect()), first: range.low, ..self }
    }

    /// The line that gives a channel's stored byte, or its entry in the table.
    pub fn stored(&self, channel: usize, bias: i64) -> Line {
        let by = if self.tables.is_some() { -128 - self.first } else { 128 * i64::from(self.is_wide) - bias };
        self.lines[channel].raised(by, self.shift)
    }

    /// For the channel in each lane. An entry's number is its code as an unsigned byte.
    pub fn table(&self, channels: &[Option<usize>], bias: i64, word: usize) -> Option<Vec<u8>> {
        let tables = self.tables.as_ref()?;
        let entry = |code: usize, lane: usize| {
            let table = &tables[channels.get(lane).copied().flatten().unwrap_or(0) % tables.len()];
            table.get(code ^ 128).map_or(0, |value| (value - bias) as u8)
        };
        Some((0..TABLE_ENTRIES).flat_map(|code| (0..word).map(move |lane| entry(code, lane))).collect())
    }
}

/// For each class of a step that gives a byte and never falls: its least code, and the thresholds at which it rises.
fn rises(step: &Step, domain: Range) -> Option<Vec<(i64, Cow<'_, [i64]>)>> {
    let of_class = |class: usize| {
        let never_falls = match step {
            Step::Table { tables, .. } => tables[class].is_sorted(),
            Step::Linear(linear) => matches!(linear.pieces[class][..], [piece] if piece.multiplier >= 0),
            _ => false,
        };
        let reaching = |code: i64| {
            let (mut below, mut above) = (domain.low, domain.high);
            while above - below > 1 {
                let middle = below.midpoint(above);
                *(if step.apply(middle, class) < code { &mut below } else { &mut above }) = middle;
            }
            above
        };
        let [low, high] = [domain.low, domain.high].map(|x| step.apply(x, class));
        (never_falls && high - low < 256).then(|| (low, (low + 1..=high).map(reaching).collect()))
    };
    (0..step.class_count()).map(of_class).collect()
}

/// Lines with one shift for all these lists of thresholds, each with its base.
fn through_all(lists: &[(i64, Cow<[i64]>)], domain: Range) -> Option<(Vec<Line>, u32, Option<u32>)> {
    let fit = |shift| lists.iter().map(|(base, list)| through(*base, list, domain, shift)).collect::<Option<_>>();
    (0..=MOST_SHIFT).rev().step_by(2).find_map(|shift| Some((fit(shift)?, shift, None)))
}

/// A line that steps up at exactly these thresholds, if there is one.
fn through(base: i64, thresholds: &[i64], domain: Range, shift: u32) -> Option<Line> {
    let reached = |x: i64| base + thresholds.partition_point(|&threshold| threshold <= x) as i64;
    let clamp = Range::new(reached(domain.low), reached(domain.high));
    // The offsets that put every step in its place. Their spread is concave in the multiplier.
    let offsets = |multiplier: i64| {
        let least = |code: i64| {
            (i128::from(code) << shift) - i128::from(thresholds[(code - base - 1) as usize]) * i128::from(multiplier)
        };
        let (low, high) = (clamp.low + 1..=clamp.high).map(least).minmax().into_option().unwrap_or((0, 0));
        (high, low + i128::from(multiplier) - 1)
    };
    let spread = |multiplier| Some(offsets(multiplier)).map(|(low, high)| high - low);
    let mut low = 1;
    let mut high = MULTIPLIERS.high;
    while low < high {
        let middle = (low + high) / 2;
        (low, high) = if spread(middle) < spread(middle + 1) { (middle + 1, high) } else { (low, middle) };
    }
    let (offset, most) = offsets(low);
    let fits = [domain.low, domain.high].iter().all(|&x| (i128::from(x) * i128::from(low) + offset).abs() <= MOST_SUM);
    (offset <= most && fits).then_some(Line { multiplier: low, offset, clamp, odd: false })
}
