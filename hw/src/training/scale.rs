//! Shifts each lane's sum to half steps of its result.

use super::choice::{bit, choose, pick, ticket};
use super::compare::is_mixed;
use super::context::{Context, steady};
use super::shifts::{Shifts, addend_bits};
use crate::builder::{Module, Span, Value};
use hwgen_compiler::training::program::TERM;
use itertools::Itertools;

/// Choosing among so many shifts takes less logic than a shifter.
const FEW_SHIFTS: usize = 20;
/// Beyond its range, a term gets only so many bits of the range's end: no addend of half that size brings it back.
const TOP_BITS: u32 = 4;

struct Scaler {
    /// Rising.
    shifts: Vec<i64>,
    /// Those whose terms are wide. The others give only so many bits, and then the sign.
    wide: Vec<i64>,
    narrow_bits: u32,
    /// For each shift, the lowest bit of a sum that must repeat its sign if the term is to fit. Rising, and each once.
    edges: Vec<i64>,
    /// Some addend is so large that a term beyond its range must be that range's very end.
    is_exact: bool,
}

fn shifted(m: &mut Module, value: Value, shift: i64) -> Value {
    match shift {
        ..0 => m.shift_right("scaled_sum", value, -shift as u32),
        _ => m.shift_left("scaled_sum", value, shift as u32),
    }
}

impl Scaler {
    fn new(Shifts { all, narrow_bits }: &Shifts, is_exact: bool) -> Self {
        let wide = all.iter().filter(|&(_, &is_wide)| is_wide || all.len() > FEW_SHIFTS).map(|(&shift, _)| shift);
        let scaler = Self {
            shifts: all.keys().copied().collect(),
            wide: wide.collect(),
            narrow_bits: *narrow_bits,
            edges: Vec::new(),
            is_exact,
        };
        Self { edges: scaler.shifts.iter().map(|&shift| scaler.edge(shift)).sorted().dedup().collect(), ..scaler }
    }

    fn edge(&self, shift: i64) -> i64 {
        i64::from(if self.wide.contains(&shift) { TERM.bits() } else { self.narrow_bits }) - 1 - shift
    }

    /// What picks the term's low bits and its high ones, and a bit for each edge that is watched.
    fn fields(&self, shift: i64) -> [i128; 3] {
        let place = |among: &[i64]| among.binary_search(&shift).unwrap_or(among.len());
        let watched = self.edges.iter().positions(|&edge| edge >= self.edge(shift)).map(|at| 1 << at).sum();
        if self.shifts.len() > FEW_SHIFTS {
            return [(self.shifts[self.shifts.len() - 1] - shift).into(), 0, watched];
        }
        [ticket(self.shifts.len(), place(&self.shifts)), ticket(self.wide.len() + 1, place(&self.wide)), watched]
    }

    fn picked(&self, m: &mut Module, sum: Value, [low_ticket, high_ticket]: [Value; 2]) -> Value {
        let split = self.narrow_bits - 1;
        let [lows, highs] =
            [(&self.shifts, 0, Span::of_width(split as usize, false)), (&self.wide, split, high_span(split))].map(
                |(shifts, lowest, span)| {
                    let option = |&shift: &i64| {
                        let moved = shifted(m, sum, shift - i64::from(lowest));
                        m.narrow("scaled_sum", moved, span)
                    };
                    shifts.iter().map(option).collect_vec()
                },
            );
        let sign = m.shift_right("sum_sign", sum, sum.span.bits() as u32);
        let low = pick(m, "scaled_low", low_ticket, &lows);
        let high = pick(m, "scaled_high", high_ticket, &[&highs[..], &[sign]].concat());
        m.append("scaled_sum", high, low, split)
    }

    /// The largest steps come first, so that each level keeps only the bits that can still reach the term.
    fn dropped(&self, m: &mut Module, sum: Value, drop: Value) -> Value {
        let raised = shifted(m, sum, self.shifts[self.shifts.len() - 1]);
        (0..drop.span.bits() as u32).step_by(2).rev().fold(raised, |moved, lowest| {
            let digit = m.shift_right("drop_digits", steady(drop, moved), lowest);
            let reach = Span::of_width((TERM.bits() + (1 << lowest) - 1) as usize, true);
            let options = (0..=digit.span.high.min(3) as u32).map(|times| {
                let option = m.shift_right("scaled_sum", moved, times << lowest);
                m.narrow("scaled_sum", option, reach)
            });
            let options = options.collect_vec();
            choose(m, "scaled_sum", digit, &options)
        })
    }

    fn overflows(&self, m: &mut Module, sum: Value, watched: Value) -> Value {
        let stretches = (0..).zip(&self.edges).map(|(at, &edge)| {
            let upper = shifted(m, sum, -edge);
            let next = self.edges.get(at as usize + 1);
            let stretch =
                next.map_or(upper, |next| m.narrow("stretch", upper, Span::of_width((next - edge + 1) as usize, true)));
            let changes = is_mixed(m, stretch);
            let is_watched = bit(m, steady(watched, changes), at);
            m.all("exceeds", &[changes, is_watched])
        });
        let stretches = stretches.collect_vec();
        m.any("overflow", &stretches)
    }

    fn term(&self, m: &mut Module, sum: Value, [low, high, watched]: [Value; 3]) -> Value {
        let moved =
            if self.shifts.len() > FEW_SHIFTS { self.dropped(m, sum, low) } else { self.picked(m, sum, [low, high]) };
        let overflow = self.overflows(m, sum, watched);
        let negative = m.less("negative", sum, Value::ZERO);
        let kept = if self.is_exact { 0 } else { TERM.bits() - TOP_BITS };
        let [low, high] = [TERM.low, TERM.high].map(|end| Value::constant((end >> kept).into()));
        let end = m.mux("range_end", negative, low, high);
        let [top, rest] = [m.shift_right("scaled_top", moved, kept), m.low_bits("scaled_rest", moved, kept)];
        let top = m.mux("scaled_top", overflow, end, top);
        m.append("scaled_sum", top, rest, kept)
    }
}

/// Of a term's bits from this one up.
fn high_span(lowest: u32) -> Span {
    Span::of_width((TERM.bits() - lowest) as usize, true)
}

/// Each lane's term. The first lanes may have `words`, which are a result already, with the flag that they count.
pub fn build(
    m: &mut Module,
    context: &mut Context,
    sums: &[Value],
    (words, gives_words): (&[Value], Value),
) -> Vec<Value> {
    let Context { sequencer, shifts, .. } = &*context;
    let scaler = Scaler::new(shifts, sequencer.instructions().any(|each| addend_bits(each) >= i64::from(TERM.bits())));
    let [low, high, watched] = [("low_shift", 0), ("high_shift", 1), ("watched_edges", 2)]
        .map(|(name, at)| [sequencer.field(m, name, |each| Some(scaler.fields(shifts.of(each)?)[at]))]);
    // Half of the wait for a curve comes before the shift: three registers in a row would take LUTs.
    let stage = m.registered_stage(sums);
    let stage = stage + m.registered_stage(words).saturating_sub(stage + 1) / 2;
    let lane = |(lane, &sum): (usize, &Value)| {
        let pins =
            [("sum", &[m.at(sum, stage)][..]), ("low_shift", &low), ("high_shift", &high), ("watched_edges", &watched)];
        let role = ("scaler", "Shifts a sum to half steps of its result, and keeps it within the range of a term.");
        let term = context.library.instance(m, role, pins, |m, [sum, fields @ ..]| {
            vec![("term".into(), vec![scaler.term(m, sum[0], fields.map(|field| field[0]))])]
        })[0][0];
        words.get(lane).map_or(term, |&word| {
            let halves = m.shift_left("word_in_halves", word, 1);
            let halves = m.at(halves, term.stage);
            m.mux("term", steady(gives_words, halves), halves, term)
        })
    };
    sums.iter().enumerate().map(lane).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use hwgen_compiler::target::{Family, Technology};

    /// The builder folds constants, so this evaluates the logic itself.
    #[test]
    fn a_term_is_the_shifted_sum_or_the_end_of_its_range_among_few_shifts_and_many() {
        let mut m = Module::new("test", "test", "", Technology::new(Family::Series7, 1.0));
        for count in [1, 7, FEW_SHIFTS as i64, 27] {
            let all = (0..count).map(|at| (2 * at - 30 + at % 2, at % 3 == 1)).collect();
            let scaler = Scaler::new(&Shifts { all, narrow_bits: 21 }, true);
            let sums = (0..47).flat_map(|place| [1 << place, (1 << place) - 1, 0x5a5a_5a5a_5a5a >> place]);
            for (&shift, sum) in scaler.shifts.iter().cartesian_product(sums.flat_map(|sum: i128| [sum, -sum, !sum])) {
                let exact = if shift < 0 { sum >> -shift } else { sum << shift };
                let fits = Span::of_width((scaler.edge(shift) + shift + 1) as usize, true);
                let end = if sum < 0 { TERM.low } else { TERM.high };
                let wanted = if (fits.low..=fits.high).contains(&exact) { exact } else { end.into() };
                let own = scaler.term(&mut m, Value::constant(sum), scaler.fields(shift).map(Value::constant));
                assert_eq!(own.known(), Some(wanted), "{sum} by {shift} of {count}");
            }
        }
    }
}
