//! The loss of each sample, and its gradient.

use super::tape::{Scale, Tape};
use super::view::View;
use crate::ir::model::Reduction;
use itertools::Itertools;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    CrossEntropy,
    Mse,
}

impl Loss {
    /// The values of a sample that say what an output of so many elements should be.
    pub fn wanted_count(self, elements: usize) -> usize {
        if self == Self::Mse { elements } else { 1 }
    }

    /// Its last word writes the losses. Returns their gradient. What is wanted is a view times a power of two.
    pub(super) fn write(self, tape: &mut Tape, output: &View, wanted: (&View, i32), losses: &View) -> View {
        let compare = if self == Self::Mse { squared_error } else { cross_entropy };
        compare(tape, output, wanted, losses)
    }
}

fn squared_error(tape: &mut Tape, output: &View, (targets, gain): (&View, i32), losses: &View) -> View {
    tape.least = 0.0;
    let errors = tape.tensor(&output.shape());
    tape.product(&errors, -1.0, targets).plus(output).gain = gain;
    let seed = tape.times(2.0 / output.axes[1].0 as f64, &errors);
    tape.product(losses, &errors, &seed).gain = -1;
    seed
}

fn cross_entropy(tape: &mut Tape, logits: &View, (labels, gain): (&View, i32), losses: &View) -> View {
    let shape = logits.shape();
    let column = losses.shape();
    let classes = logits.axes[1].0;
    let largest = tape.reduce(logits, &column, Reduction::Max);
    tape.least *= 2.0;
    let shifted = tape.add(-1.0, &largest, logits);
    let [powers, wrong, seed] = [(); 3].map(|()| tape.scaled(&shape, Scale::Bounded(1.0)));
    let [total, inverse, logarithm] =
        [classes as f64, 1.0, (classes as f64).ln()].map(|bound| tape.scaled(&column, Scale::Bounded(bound)));
    tape.curve(&powers, Arc::new(|x| libm::exp(x.min(0.0))), &shifted);
    tape.copy(&total, &powers);
    tape.curve(&inverse, Arc::new(|x| 1.0 / x.max(1.0)), &total);
    tape.curve(&logarithm, Arc::new(|x| libm::log(x.max(1.0))), &total);

    let numbers = tape.constant(&[classes], &(0..classes).map(|class| class as f64).collect_vec());
    let distance = tape.scaled(&shape, Scale::Fraction(0));
    tape.product(&distance, -1.0, labels).plus(&numbers).gain = gain;
    tape.product(&wrong, -1.0, &distance).test = Some([0.0; 2]);
    tape.product(&seed, &inverse, &powers).plus(&wrong);
    tape.product(losses, &wrong, &shifted).plus(&logarithm);
    seed
}
