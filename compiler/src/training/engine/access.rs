//! The words of tensors that each word of a program reads and writes.

use crate::training::program::{Kernel, OUT, Program, TensorId, Word};
use std::ops::Range;

#[derive(Clone)]
pub struct Access {
    pub tensor: TensorId,
    pub words: Range<usize>,
    pub writes: bool,
}

pub fn is_job(word: &Word) -> bool {
    word.transfer.is_some() || word.operation.as_ref().is_some_and(|operation| operation.parameter().is_some())
}

pub fn accesses(program: &Program, word: &Word) -> Vec<Access> {
    let mut all = Vec::new();
    if let Some(transfer) = word.transfer
        && let Some(tensor) = transfer.cargo.tensor()
    {
        all.push(Access { tensor, words: 0..program.tensors[tensor].extent, writes: !transfer.stores });
    }
    let Some(operation) = &word.operation else { return all };
    for (port, place) in operation.places().into_iter().enumerate().filter_map(|(port, place)| Some((port, place?))) {
        let spans = operation.loops.iter().map(|each| (each.count as i64 - 1) * each.strides[port]);
        let [low, high] = spans.fold([place.offset; 2], |[low, high], span| [low + span.min(0), high + span.max(0)]);
        all.push(Access { tensor: place.tensor, words: low as usize..high as usize + 1, writes: port == OUT });
    }
    let beside = match operation.kernel {
        Kernel::Max { winners } => Some(winners),
        _ => operation.parameter().and_then(|parameter| program.parameters[parameter].target_words),
    };
    let beside = beside.zip(all.last()).map(|(tensor, out)| Access { tensor, ..out.clone() });
    all.extend(beside);
    all
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether the order of two words matters.
pub fn depend(a: &[Access], b: &[Access]) -> bool {
    itertools::iproduct!(a, b)
        .any(|(a, b)| a.tensor == b.tensor && (a.writes || b.writes) && overlap(&a.words, &b.words))
}

/// Whether it starts a job, or touches what jobs read besides tensors: the registers.
pub fn waits_for_any_job(word: &Word) -> bool {
    is_job(word) || word.event.is_some()
}
