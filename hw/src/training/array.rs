//! The multipliers, and the other kernels beside them. Each row works a cycle behind the one above, so that sums are
//! ready one row at a time, and need no second register.

use super::choice::choose;
use super::context::{Context, steady};
use super::operands;
use super::walk::Walk;
use crate::blocks::formula;
use crate::blocks::sum::Sum;
use crate::builder::{Module, Span, Value};
use hwgen_compiler::training::engine::Instruction;
use hwgen_compiler::training::program::{Kernel, WORD};
use itertools::Itertools;

fn is_max(instruction: &Instruction) -> bool {
    matches!(instruction.kernel, Kernel::Max { .. })
}

/// From what the left and right ports and the stream give, to each lane's sum or maximum in the row that drains.
pub fn build(m: &mut Module, context: &mut Context, walk: &Walk, [left, right, stream]: [&[Value]; 3]) -> Vec<Value> {
    let sequencer = &context.sequencer;
    let engine = context.engine;
    let top_row = operands::top_row(m, context, left);
    let rights = operands::right(m, context, right, stream);
    let stage = m.registered_stage(&[&top_row[..], &rights, &[walk.first]].concat());
    let most_terms = sequencer.instructions().map(Instruction::terms).max().unwrap_or(1) as i128;
    let sums = Span::new(-most_terms << (2 * WORD.bits() - 2), most_terms << (2 * WORD.bits() - 2));
    let maxima = maxima(m, context, walk, &rights);
    let takes_maximum = sequencer.flag(m, "takes_maximum", is_max);
    let after_rows = Value::constant(engine.array.rows as i128);
    let row = m.mux("drained_row", steady(takes_maximum, walk.drain.row), after_rows, walk.drain.row);

    m.comment("The columns.");
    let mut skewed = |value: Value| (0..engine.array.rows as u32).map(|row| m.at(value, stage + row)).collect_vec();
    let firsts = skewed(walk.first);
    let lefts = (1..engine.array.rows).map(|row| skewed(left[row])[row]).collect_vec();
    let columns = top_row.into_iter().zip(rights).enumerate().map(|(lane, (top, right))| {
        let [top, right, row] = [top, right, row].map(|value| m.at(value, stage));
        let pins = [
            ("left", &[&[top], &lefts[..]].concat()[..]),
            ("right", &[right]),
            ("first", &firsts),
            ("drained_row", &[row]),
            ("maximum", maxima.get(lane..=lane).unwrap_or_default()),
        ];
        let role = ("column", "One column of multipliers with their sums. It gives the sum of the row that drains.");
        context
            .library
            .instance(m, role, pins, |m, pins| vec![("sum".into(), vec![column(m, pins, sums, engine.use_dsp)])])[0][0]
    });
    columns.collect()
}

/// The results of the kernels that give words, for the lanes that have them, and the flag that they count.
pub fn words(m: &mut Module, context: &mut Context, right: &[Value], recalled: Option<Value>) -> (Vec<Value>, Value) {
    m.comment("The replay buffer serves the first lane alone, and so do curves unless the model has wide ones.");
    let Context { engine, sequencer, library, .. } = context;
    let table = |each: &Instruction| if let Kernel::Curve(table) = each.kernel { Some(table as i128) } else { None };
    let lanes =
        sequencer.instructions().filter(|each| table(each).is_some()).map(|each| each.lanes.min(each.columns.count));
    let table = sequencer.field(m, "curve_table", table);
    let curve = |&word: &Value| {
        let role = ("curve", "A function of one word, from a table of straight pieces.");
        let pins = [("curve_number", &[steady(table, word)][..]), ("word", &[word])];
        library.instance(m, role, pins, |m, [table, word]| {
            let role = ("pieces", "Finds a word's piece of the curve, and follows it.");
            let curved = formula::build(m, role, &engine.program.curves, &table, &[word], engine.use_dsp);
            vec![("curved".into(), curved.concat())]
        })[0][0]
    };
    let mut words = right[..lanes.max().unwrap_or(0)].iter().map(curve).collect_vec();
    let is_recall = |each: &Instruction| matches!(each.kernel, Kernel::Recall { .. });
    match (words.first_mut(), recalled) {
        (Some(first), Some(recalled)) => {
            let is_recall = sequencer.flag(m, "is_recall", is_recall);
            *first = m.mux("kernel_word", steady(is_recall, recalled), recalled, *first);
        }
        _ => words.extend(recalled),
    }
    (words, sequencer.flag(m, "gives_words", |each| is_recall(each) || matches!(each.kernel, Kernel::Curve(_))))
}

/// A maximum drains as the row after the last.
fn column(
    m: &mut Module,
    [lefts, right, firsts, drained, maximum]: [Vec<Value>; 5],
    sums: Span,
    use_dsp: bool,
) -> Value {
    let role = ("processing_element", "Multiplies a left and a right operand, and adds up the products of a tile.");
    let rows = (0..).zip(lefts).zip(firsts).map(|((row, left), first)| {
        let right = m.at(right[0], first.stage);
        m.repeated(role, row as usize, |m| {
            for (name, value) in [("left", left), ("right", right), ("starts_tile", first)] {
                m.port(name, value);
            }
            let mut product = Sum::default();
            product.add_product(m, left, right, use_dsp);
            let product = product.total(m, "product");
            let ready = m.registered_stage(&[product]).max(first.stage);
            let product = m.at(product, ready);
            let first = m.at(first, ready);
            let sum = m.state("sum", sums, None);
            m.immediate(|m| {
                let so_far = m.mux("sum_so_far", first, Value::ZERO, sum.value);
                let operands = [so_far, product].map(|operand| m.with_sign("signed", operand));
                let next = m.add_signed("next_sum", operands, sums);
                m.update(sum, Value::ONE, next);
            });
            sum.value.in_stage(ready + 1 - row)
        })
    });
    let rows = rows.collect_vec();
    debug_assert!(rows.iter().map(|sum| sum.stage).all_equal());
    choose(m, "row_sum", drained[0], &[rows, maximum].concat())
}

/// The largest word leaves as the first row, and its number as the second.
fn maxima(m: &mut Module, context: &Context, walk: &Walk, words: &[Value]) -> Vec<Value> {
    let Some(longest) = context.sequencer.instructions().filter(|each| is_max(each)).max_by_key(|each| each.terms())
    else {
        return Vec::new();
    };
    m.comment("Maxima.");
    let [lift, _] = context.shifts.lifts(longest);
    let floor = context.sequencer.field(m, "maximum_floor", |each| is_max(each).then_some(each.limit.low.into()));
    let stage = m.registered_stage(words);
    let numbers = Span::new(0, longest.terms() as i128);
    let first = m.at(walk.first, stage);
    let floor = floor.in_stage(stage);
    let count = m.state("tap_count", numbers, None);
    let tap = m.immediate(|m| {
        let before = m.mux("taps_so_far", first, Value::ZERO, count.value);
        let tap = m.add("tap", before, Value::ONE);
        m.narrow("tap", tap, numbers)
    });
    m.update(count, Value::ONE, tap);
    let is_first_row = m.equals("is_first_row", walk.drain.row, 0);
    let role = ("maximum_lane", "The largest word that one lane has seen in a tile, and its number.");
    m.lanes(role, words, |m, &word| {
        let word = m.at(word, stage);
        let largest = m.state("largest", WORD.into(), None);
        let winner = m.state("winner", numbers, None);
        m.immediate(|m| {
            let best = m.mux("best_so_far", first, floor, largest.value);
            let number = m.mux("winner_so_far", first, Value::ZERO, winner.value);
            let wins = m.less("wins", best, word);
            let best = m.mux("next_largest", wins, word, best);
            let number = m.mux("next_winner", wins, tap, number);
            m.update(largest, Value::ONE, best);
            m.update(winner, Value::ONE, number);
        });
        let number = m.at(winner.value, 1).in_stage(stage + 1);
        let row = m.mux("maximum_row", is_first_row, largest.value.in_stage(stage + 1), number);
        m.shift_left("maximum_row", row, lift)
    })
}
