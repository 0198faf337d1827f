//! Rewrites a program for a replay buffer in external memory. An entry passes through a tensor, in a slot of whole groups.

use super::external::External;
use crate::target::bus::Bus;
use crate::training::program::*;

fn add_tensor(program: &mut Program, like: TensorId, extent: usize) -> TensorId {
    let tensor = program.add_twin(like);
    program.tensors[tensor].extent = extent;
    tensor
}

/// Loads the entries that a recall draws, and copies its words out of their slots.
fn recalled(program: &mut Program, recall: &Operation, first: usize, slot_words: usize) -> Vec<Word> {
    let entry_words = program.replay.entry_words;
    let [samples, words] = [recall.loops[0], recall.loops[1]];
    let end = first + words.count;
    let slots = Slots { samples: samples.count, each: end.div_ceil(entry_words) };
    let tensor = add_tensor(program, recall.out.tensor, slots.count() * slot_words);
    let copies = (0..slots.each).map(|slot| {
        let [from, to] = [first.max(slot * entry_words), end.min((slot + 1) * entry_words)];
        let loops = vec![
            Loop { strides: [0, (slots.each * slot_words) as i64, 0, samples.strides[OUT]], ..samples },
            Loop { count: to - from, strides: [0, 1, 0, 1] },
        ];
        let source = Source::Tensor(Place { tensor, offset: (slot * slot_words + from % entry_words) as i64 });
        let out = Place { offset: recall.out.offset + (from - first) as i64, ..recall.out };
        Operation { site: recall.site, ..Operation::product(loops, [Source::ONE, source], out) }.into()
    });
    [Word::moving(false, Cargo::Entries { tensor, slots })].into_iter().chain(copies).collect()
}

pub fn move_replay_outside(program: &mut Program, bus: Bus) {
    let group = External::most_group_words(bus);
    let slot_words = program.replay.entry_words.next_multiple_of(group);
    program.replay.slot_words = Some(slot_words);
    let mut newest = None;
    let words = std::mem::take(&mut program.words).into_iter().map(|word| match (&word.operation, newest) {
        (Some(each @ Operation { kernel: Kernel::Recall { first }, .. }), _) => {
            recalled(program, each, *first, slot_words)
        }
        (Some(each @ Operation { side_effect: Some(SideEffect::Remember { first }), .. }), _) => {
            // A store reads on into the group after its last.
            let tensor = *newest.get_or_insert_with(|| add_tensor(program, each.out.tensor, slot_words + group));
            let gain = each.gain + program.tensors[each.out.tensor].fraction - program.tensors[tensor].fraction;
            let out = Place { tensor, offset: *first as i64 };
            vec![Operation { out, gain, side_effect: None, ..each.clone() }.into()]
        }
        (_, Some(tensor)) if word.event == Some(Event::Observed) => {
            vec![Word::moving(true, Cargo::Entries { tensor, slots: Slots { samples: 1, each: 1 } }), word]
        }
        _ => vec![word],
    });
    program.words = Word::relink(words.collect());
}
