//! What the multipliers take: stored words, or constants, registers, beats, random words and the outcomes of tests.

use super::compare::is_mixed;
use super::context::{Context, steady};
use crate::blocks::random;
use crate::builder::{Module, Span, Value};
use hwgen_compiler::training::engine::{Instruction, Left, Right};
use hwgen_compiler::training::program::{RANDOM_BITS, Register, WORD};
use itertools::Itertools;

/// Those of the first row, one for each column. The rows below only ever take stored words.
pub fn top_row(m: &mut Module, context: &Context, words: &[Value]) -> Vec<Value> {
    m.comment("The operands.");
    let sequencer = &context.sequencer;
    let constant = sequencer.field(m, "left_constant", |each| match each.left {
        Left::Constant(code) => Some(i128::from(code) << context.shifts.lifts(each)[0]),
        _ => None,
    });
    let register = sequencer.field(m, "left_register", |each| {
        Some(if let Left::Register(register) = each.left { register as i128 } else { 0 })
    });
    let operands = context.engine.program.settings.iter().filter(|setting| setting.fraction.is_some());
    let operands =
        operands.map(|setting| (setting.register as usize, context.registers.live(setting.register))).collect_vec();
    let scalar = m.select("left_scalar", register, &operands, constant);
    let scalar = m.at(scalar, 1);
    let stored = sequencer.flag(m, "left_is_stored", |each| each.left == Left::Memory);
    let first = m.mux("left_operand", steady(stored, words[0]), words[0], steady(scalar, words[0]));
    let by_lanes = sequencer.flag(m, "left_by_lanes", |each| each.left == Left::Memory && each.rows.count == 1);
    let others = words[1..].iter().map(|&own| m.mux("top_operand", steady(by_lanes, own), own, first));
    [first].into_iter().chain(others).collect()
}

/// Whether a stored word passes the instruction's test. The ends of tests are small numbers, or beyond all words.
struct StoredTest {
    near: Span,
    ends: [Value; 2],
    /// Whether the words below `near` pass, and those above.
    far_pass: [Value; 2],
    is_off: Value,
}

impl StoredTest {
    fn new(m: &mut Module, context: &Context) -> Self {
        let sequencer = &context.sequencer;
        let ends = |each: &Instruction| each.test.filter(|_| each.right == Right::Memory);
        let inside =
            sequencer.instructions().filter_map(ends).flatten().filter(|&end| WORD.low < end && end < WORD.high);
        let near = Span::of_width(Span::of(inside.map(i128::from)).with_sign().bits().max(2), true);
        Self {
            near,
            ends: [("test_low", 0), ("test_high", 1)].map(|(name, end)| {
                sequencer.field(m, name, |each| Some(i128::from(ends(each)?[end]).clamp(near.low, near.high)))
            }),
            far_pass: [
                sequencer.field(m, "lowest_pass", |each| Some((ends(each)?[0] <= WORD.low).into())),
                sequencer.field(m, "highest_pass", |each| Some((ends(each)?[1] >= WORD.high).into())),
            ],
            is_off: sequencer.flag(m, "tests_no_word", |each| ends(each).is_none()),
        }
    }

    fn passes(&self, m: &mut Module, word: Value) -> Value {
        let [low, high, lowest, highest] =
            [self.ends[0], self.ends[1], self.far_pass[0], self.far_pass[1]].map(|field| steady(field, word));
        let upper = m.shift_right("upper", word, self.near.bits() as u32 - 1);
        let is_far = is_mixed(m, upper);
        let negative = m.less("negative", word, Value::ZERO);
        let if_far = m.mux("passes_if_far", negative, lowest, highest);
        let near = m.narrow("near_word", word, self.near);
        let if_near = is_between(m, near, [low, high]);
        m.in_one_lut([is_far, if_far, if_near, steady(self.is_off, word)], |m, [is_far, if_far, if_near, is_off]| {
            let passes = m.mux("passes_test", is_far, if_far, if_near);
            m.any("passes_test", &[is_off, passes])
        })
    }
}

fn is_between(m: &mut Module, value: Value, [low, high]: [Value; 2]) -> Value {
    let outside = [m.less("below_test", value, steady(low, value)), m.less("above_test", steady(high, value), value)];
    let outside = m.any("fails_test", &outside);
    m.not("is_between", outside)
}

/// The generator's top bits for each lane that draws. Lane `i` has those of `i` draws on.
fn random_words(m: &mut Module, context: &Context) -> Vec<Value> {
    let drawing = context.sequencer.instructions().filter(|each| each.right == Right::Random);
    let state = context.registers.live(Register::Random);
    let word = |lane: usize| {
        let top = random::leap(m, state, lane, 32 - RANDOM_BITS);
        m.narrow("random_operand", top, Span::of_width(RANDOM_BITS as usize, true))
    };
    (0..drawing.map(|each| each.lanes).max().unwrap_or(0)).map(word).collect()
}

/// One for each column.
pub fn right(m: &mut Module, context: &Context, words: &[Value], stream: &[Value]) -> Vec<Value> {
    let sequencer = &context.sequencer;
    let sources =
        [("right_is_stored", Right::Memory), ("right_is_random", Right::Random), ("right_is_streamed", Right::Stream)];
    let [stored, is_random, streamed] =
        sources.map(|(name, source)| sequencer.flag(m, name, |each| each.right == source && each.test.is_none()));
    let one = sequencer.field(m, "right_one", |each| Some(1 << context.shifts.lifts(each)[1]));
    let test = StoredTest::new(m, context);
    let random_test = |each: &Instruction| each.test.filter(|_| each.right == Right::Random);
    let tests_random = sequencer.flag(m, "tests_random", |each| random_test(each).is_some());
    let random_ends = [("random_low", 0), ("random_high", 1)]
        .map(|(name, end)| sequencer.field(m, name, |each| Some(random_test(each)?[end].into())));
    let randoms = random_words(m, context);
    let role =
        ("right_lane", "One column's right operand: a stored, streamed or random word, or the outcome of its test.");
    m.lanes(role, words.iter().enumerate(), |m, (lane, &word)| {
        let mut passes = test.passes(m, word);
        if let Some(&random) = randoms.get(lane) {
            let is_kept = is_between(m, random, random_ends);
            passes = m.mux("passes_test", steady(tests_random, passes), is_kept, passes);
        }
        let mut other = m.mux("right_outcome", passes, steady(one, passes), Value::ZERO);
        let alternatives = [(is_random, randoms.first().filter(|_| lane == 0)), (streamed, stream.get(lane))];
        for (is_chosen, &value) in alternatives.into_iter().filter_map(|(flag, value)| Some((flag, value?))) {
            other = m.mux("right_other", steady(is_chosen, other), value, other);
        }
        m.mux("right_operand", steady(stored, other), word, other)
    })
}
