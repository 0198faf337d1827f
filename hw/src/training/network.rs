//! Butterfly networks between lanes and banks. Words are steered by one bit of their addresses at each level: at an odd
//! stride no two meet, and at a stride of zero all are the same.

use super::choice::{bit, of_four};
use super::context::{Context, steady};
use crate::builder::{Group, Library, Module, Role, Span, Value};

const SWITCH: Role =
    ("switch", "Two positions of the network. Each takes the low one's word or the high one's, as its turn says.");

/// Builds for each position in its switch, in a level whose switches join positions `1 << level` apart.
fn switched<T>(
    m: &mut Module,
    level: usize,
    count: usize,
    mut build: impl FnMut(&mut Module, usize, [usize; 2]) -> T,
) -> Vec<T> {
    let apart = 1 << level;
    let about = format!("One level of a butterfly network. Its switches join positions that lie {apart} apart.");
    m.unit((&format!("level_{level}"), &about), |m| {
        let position = |at: usize| {
            let switch = at / (2 * apart) * apart + at % apart;
            m.repeated(SWITCH, switch, |m| build(m, at, [at & !apart, at | apart]))
        };
        (0..count).map(position).collect()
    })
}

pub struct Lanes {
    /// For each bank, the row that is addressed, and what its lane carried.
    pub rows: Vec<Value>,
    pub loads: Vec<Vec<Value>>,
    /// Level by level, the address bit that is at each position, up to the first that repeats an earlier one's.
    turns: Vec<Value>,
}

/// A level, and its turns.
type Level<'a> = (usize, &'a [Value]);

fn levels(turns: &[Value]) -> Vec<Level<'_>> {
    (0..).map_while(|level| Some((level, turns.get((2 << level) - 2..(4 << level) - 2)?))).collect()
}

/// Takes values through the levels in this order. Two levels are one choice among four, which a LUT holds.
fn through(m: &mut Module, name: &str, levels: &[Level], values: Vec<Value>) -> Vec<Value> {
    let turn = |turns: &[Value], at: usize| turns[at % turns.len()];
    levels.chunks(2).fold(values, |values, pair| {
        let (first, earlier) = pair[0];
        let (last, turns) = pair[pair.len() - 1];
        let stage = m.registered_stage(&values);
        let values: Vec<Value> = values.into_iter().map(|value| m.at(value, stage)).collect();
        switched(m, last, values.len(), |m, at, [low, high]| {
            if first == last {
                return m.mux(name, turn(turns, at), values[high], values[low]);
            }
            let before = m.mux("turn_before", turn(turns, at), turn(earlier, high), turn(earlier, low));
            let [a, b, c, d] =
                [low & !(1 << first), low | 1 << first, high & !(1 << first), high | 1 << first].map(|at| values[at]);
            // With the higher level's turn inside, no two positions share a half, of which synthesis would make a LUT.
            match first > last {
                true => of_four(m, name, [turn(turns, at), before], [a, b, c, d]),
                false => of_four(m, name, [before, turn(turns, at)], [a, c, b, d]),
            }
        })
    })
}

/// Each bank's row, and the turns. A bit of a lane's number takes its stride off the address, so each level makes two
/// addresses of one, already sorted by their lowest bit, and drops that bit.
fn spread(m: &mut Module, base: Value, strides: &[Value], span: Span) -> [Vec<Value>; 2] {
    let mut turns = Vec::new();
    let rows = (0..).zip(strides).fold(vec![base], |sorted, (level, &stride)| {
        let pairs = sorted.into_iter().map(|from| {
            let stride = steady(stride, from);
            let [is_odd, moves] = [from, stride].map(|value| bit(m, value, 0));
            let rests = [[stride, Value::ZERO], [Value::ZERO, stride]].map(|[if_odd, if_even]| {
                let step = m.mux("lane_step", is_odd, if_odd, if_even);
                let address = m.subtract("lane_address", from, step);
                let address = m.narrow("lane_address", address, Span::new(0, span.high >> level));
                m.shift_right("address_rest", address, 1)
            });
            (rests, [is_odd, m.differs("turn", is_odd, moves)])
        });
        let (rests, own): (Vec<_>, Vec<_>) = pairs.unzip();
        let by_half =
            |pairs: &[[Value; 2]]| [0, 1].map(|half| pairs.iter().map(|pair| pair[half]).collect::<Vec<_>>()).concat();
        turns.extend(by_half(&own));
        by_half(&rests)
    });
    [rows, turns]
}

impl Lanes {
    /// The first lane addresses `base`. For a write, `loads` has each lane's flag and then each lane's word.
    pub fn route(
        m: &mut Module,
        context: &mut Context,
        name: &str,
        port: usize,
        base: Value,
        loads: &[Vec<Value>],
    ) -> Self {
        let count = context.engine.array.columns;
        let span = context.addresses;
        let strides = (0..count.ilog2()).map(|bit| {
            let stride = context.sequencer.field(m, &format!("{name}_lane_stride_back{bit}"), |each| {
                each.uses(port).then(|| i128::from(-each.lane_stride(port, bit)).rem_euclid(span.high + 1) >> bit)
            });
            steady(stride, base)
        });
        let strides: Vec<Value> = strides.collect();
        let role = format!("{name}_scatter");
        let about = format!("Takes each lane of the {name} port to the bank that it addresses.");
        let [live, words] = [0, 1].map(|index| loads.get(index).map_or(&[][..], Vec::as_slice));
        let pins = [("base", &[base][..]), ("stride", &strides), ("is_live", live), ("word", words)];
        let routed = context.library.instance(m, (&role, &about), pins, |m, [base, strides, live, words]| {
            m.comment("Each bank's address.");
            let [rows, turns] = spread(m, base[0], &strides, span);
            let own = [("is_live", live), ("word", words)].into_iter().take(loads.len());
            let own: Vec<Group> =
                own.map(|(name, load)| (name.into(), through(m, name, &levels(&turns), load))).collect();
            [vec![("row".into(), rows), ("turn".into(), turns)], own].concat()
        });
        let mut groups = routed.into_iter();
        let rows = groups.next().unwrap_or_default();
        let turns = groups.next().unwrap_or_default();
        Self { rows, turns, loads: groups.collect() }
    }

    pub fn gather(&self, m: &mut Module, library: &mut Library, name: &str, words: &[Value]) -> Vec<Value> {
        let role = format!("{name}_gather");
        let about = format!("Brings each bank's word back to the lanes of the {name} port that addressed it.");
        let gathered =
            library.instance(m, (&role, &about), [("word", words), ("turn", &self.turns)], |m, [words, turns]| {
                let levels: Vec<Level> = levels(&turns).into_iter().rev().collect();
                vec![(format!("{name}_word"), through(m, "gathered", &levels, words))]
            });
        gathered.concat()
    }
}
