//! Brings a term to its tensor's format: add or gate, round, and clamp.

use super::choice::{pick, ticket};
use super::compare::is_below;
use super::context::{Context, steady};
use super::sequencer::Sequencer;
use super::shifts::way_to_add;
use crate::blocks::shifts::shift_by;
use crate::builder::{Group, Module, Value, delay};
use hwgen_compiler::training::engine::{Instruction, WIDE_MEMORY};
use hwgen_compiler::training::program::{TERM, WIDE, WORD};
use itertools::Itertools;

/// Choosing among so many ways to add takes less logic than a shifter.
const FEW_WAYS: usize = 16;
/// Comparing with so many constants takes less logic than comparing with a field.
const FEW_LIMITS: usize = 4;

/// For each lane, its code and whether it saturated.
pub type Results = Vec<[Value; 2]>;

/// The values that a field has in the program, and the field that picks among them. With too many, there is neither.
fn few<T: Ord>(
    m: &mut Module,
    sequencer: &Sequencer,
    (name, most): (&str, usize),
    of: impl Fn(&Instruction) -> T,
) -> Option<(Vec<T>, Value)> {
    let all = Some(sequencer.instructions().map(&of).sorted().dedup().collect_vec()).filter(|all| all.len() <= most)?;
    let field = sequencer.field(m, name, |each| Some(ticket(all.len(), all.binary_search(&of(each)).ok()?)));
    Some((all, field))
}

/// What the program does, where that is little enough to be built in.
struct Finisher {
    /// Each is whether it adds a wide word, and by what shift, or `None` for adding nothing.
    ways: Option<Vec<Option<(bool, i64)>>>,
    /// The floors, and one more than each ceiling.
    bounds: [Option<Vec<i128>>; 2],
    has_wide_gates: bool,
}

pub fn build(m: &mut Module, context: &mut Context, terms: &[Value], extra: &[Value]) -> Results {
    let sequencer = &context.sequencer;
    let (ways, way) = few(m, sequencer, ("way_to_add", FEW_WAYS), way_to_add).unzip();
    let way = way.unwrap_or_else(|| sequencer.field(m, "extra_shift", |each| Some(way_to_add(each)?.1.into())));
    let [adds, gates] = [("adds_extra", false), ("gates", true)]
        .map(|(name, gates)| sequencer.flag(m, name, |each| each.addend.is_some_and(|addend| addend.gates == gates)));
    let low = sequencer.field(m, "floor", |each| Some(each.limit.low.into()));
    let high = sequencer.field(m, "ceiling", |each| Some(each.limit.high.into()));
    let (floors, floor) = few(m, sequencer, ("which_floor", FEW_LIMITS), |each| i128::from(each.limit.low)).unzip();
    let (ceilings, ceiling) =
        few(m, sequencer, ("which_ceiling", FEW_LIMITS), |each| i128::from(each.limit.high) + 1).unzip();
    let counted = [("floor_is_counted", 0), ("ceiling_is_counted", 1)]
        .map(|(name, end)| sequencer.flag(m, name, |each| each.counted[end]));
    let mut addends = sequencer.instructions().flat_map(|each| each.addend);
    let has_wide_gates = addends.any(|addend| addend.gates && addend.memory == WIDE_MEMORY);
    let finisher = Finisher { ways, bounds: [floors, ceilings], has_wide_gates };

    m.comment("The results of each lane.");
    let stage = terms.iter().map(|term| term.stage).max().unwrap_or(0);
    let lane = |(&term, &extra): (&Value, &Value)| {
        let pins = [
            ("term", m.at(term, stage)),
            ("extra", extra),
            ("way_to_add", way),
            ("adds_extra", adds),
            ("extra_gates", gates),
            ("floor", low),
            ("ceiling", high),
            ("which_floor", floor.unwrap_or(Value::ZERO)),
            ("which_ceiling", ceiling.unwrap_or(Value::ZERO)),
            ("floor_is_counted", counted[0]),
            ("ceiling_is_counted", counted[1]),
        ];
        let pins = pins.each_ref().map(|(name, value)| (*name, std::slice::from_ref(value)));
        let role = ("finisher", "Adds a term and its extra word or gates it, rounds and clamps.");
        let results = context.library.instance(m, role, pins, |m, pins| finisher.lane(m, pins.map(|pin| pin[0])));
        [results[0][0], results[1][0]]
    };
    terms.iter().zip(extra).map(lane).collect()
}

impl Finisher {
    /// Unless the ways are few, `way` is the shift.
    fn addend(&self, m: &mut Module, extra: Value, [way, adds]: [Value; 2]) -> Value {
        let Some(ways) = &self.ways else {
            let addend = m.mux("addend", steady(adds, extra), extra, Value::ZERO);
            return shift_by(m, "scaled_addend", addend, steady(way, addend), TERM.into(), false);
        };
        let options = ways.iter().map(|way| {
            way.map_or(Value::ZERO, |(is_wide, shift)| {
                let own = m.narrow("addend", extra, if is_wide { WIDE } else { WORD }.into());
                shift_by(m, "scaled_addend", own, Value::constant(shift.into()), TERM.into(), false)
            })
        });
        let options = options.collect_vec();
        pick(m, "scaled_addend", way, &options)
    }

    /// Whether the value is below the instruction's bound at this end, if the bounds are few.
    fn is_below_bound(&self, m: &mut Module, value: Value, end: usize, which: Value) -> Option<Value> {
        let each =
            self.bounds[end].as_ref()?.iter().map(|&bound| is_below(m, "below_bound", value, bound)).collect_vec();
        Some(pick(m, "below_bound", which, &each))
    }

    fn lane(
        &self,
        m: &mut Module,
        [term, extra, way, adds, gates, low, high, which_floor, which_ceiling, counted @ ..]: [Value; 11],
    ) -> Vec<Group> {
        let gate = m.narrow("gate", extra, if self.has_wide_gates { WIDE } else { WORD }.into());
        let is_shut = is_below(m, "extra_is_not_positive", gate, 1);
        let is_shut = m.all("gate_is_shut", &[steady(gates, is_shut), is_shut]);
        let open = m.not("gate_is_open", is_shut);
        let addend = self.addend(m, extra, [way, adds]);
        // A one below each of the two carries into their sum, which rounds it.
        let [term, addend] = [term, addend].map(|half| m.append("with_carry", half, Value::ONE, 1));
        let quarters = m.add("quarter_steps", term, addend);
        let rounded = m.shift_right("rounded", quarters, 2);
        let rounded = m.at(rounded, m.stage_for(&[rounded], 5.0 * delay::LUT));
        let under = self.is_below_bound(m, rounded, 0, which_floor);
        let under = under.unwrap_or_else(|| m.less("under_floor", rounded, steady(low, rounded)));
        let over = match self.is_below_bound(m, rounded, 1, which_ceiling) {
            Some(within) => m.not("over_ceiling", within),
            None => m.less("over_ceiling", steady(high, rounded), rounded),
        };
        let kept = m.narrow("unclamped", rounded, WIDE.into());
        let [low, high, counts_low, counts_high] =
            [low, high, counted[0], counted[1]].map(|field| steady(field, under));
        let end = m.mux("limit_reached", under, low, high);
        let beyond = m.any("beyond_limits", &[under, over]);
        let is_counted = m.mux("is_counted", under, counts_low, counts_high);
        let code = m.in_one_lut([beyond, end, kept, open], |m, [beyond, end, kept, open]| {
            let code = m.mux("finished", beyond, end, kept);
            m.mux("gated", open, code, Value::ZERO)
        });
        let saturated = m.all("saturated", &[beyond, is_counted, open]);
        vec![("code".into(), vec![code]), ("saturated".into(), vec![saturated])]
    }
}
