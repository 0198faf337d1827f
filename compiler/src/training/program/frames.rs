//! What the host must know to train on samples.

use super::{Loss, port_code};
use crate::ir::model::Signature;
use std::iter::repeat_n;

/// The model's inputs one after the other, and for each output a class or its targets.
#[derive(Clone)]
pub struct Sample {
    pub input: Vec<f64>,
    pub wanted: Vec<f64>,
}

/// A frame is the inputs' codes, and while learning those of the labels or targets.
#[derive(Clone, Debug, PartialEq)]
pub struct Supervised {
    pub inputs: Vec<Feed>,
    /// The loss is the sum of theirs.
    pub heads: Vec<Head>,
    pub loss_fraction: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    pub input: Signature,
    pub fraction: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub output: Signature,
    pub loss: Loss,
    /// The output is that of a Softmax.
    pub gives_probabilities: bool,
    pub wanted_fraction: i32,
    pub output_fraction: i32,
}

/// The ranges of so many values each, one after the other.
pub fn stretches(counts: impl Iterator<Item = usize>) -> impl Iterator<Item = std::ops::Range<usize>> {
    counts.scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end))
}

impl Head {
    pub fn wanted_count(&self) -> usize {
        self.loss.wanted_count(self.output.elements())
    }
}

impl Supervised {
    pub fn input_count(&self) -> usize {
        self.inputs.iter().map(|each| each.input.elements()).sum()
    }

    /// The inputs and the outputs.
    pub fn signatures(&self) -> [Vec<Signature>; 2] {
        [
            self.inputs.iter().map(|each| each.input.clone()).collect(),
            self.heads.iter().map(|head| head.output.clone()).collect(),
        ]
    }

    pub fn losses(&self) -> Vec<Loss> {
        self.heads.iter().map(|head| head.loss).collect()
    }

    /// Of each code that an inference sends.
    pub fn output_fractions(&self) -> Vec<i32> {
        self.heads.iter().flat_map(|head| repeat_n(head.output_fraction, head.output.elements())).collect()
    }

    pub fn input_frame(&self, input: &[f64]) -> Vec<i64> {
        let fractions = self.inputs.iter().flat_map(|each| repeat_n(each.fraction, each.input.elements()));
        input.iter().zip(fractions).map(|(&value, fraction)| port_code(value, fraction)).collect()
    }

    pub fn frame(&self, sample: &Sample) -> Vec<i64> {
        let fractions = self.heads.iter().flat_map(|head| repeat_n(head.wanted_fraction, head.wanted_count()));
        let wanted = sample.wanted.iter().zip(fractions).map(|(&value, fraction)| port_code(value, fraction));
        self.input_frame(&sample.input).into_iter().chain(wanted).collect()
    }
}
