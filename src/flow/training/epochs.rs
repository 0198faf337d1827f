//! Training on a data set.

use super::session::Session;
use hwgen_compiler::ir::tensor::top_class;
use hwgen_compiler::training::program::{Head, Loss, Sample, Supervised, stretches};
use hwgen_compiler::training::real;
use hwgen_compiler::{Error, Result};
use itertools::{Itertools, izip};

/// A run has diverged if it ends with so many times the loss of its first batch.
const DIVERGED: f32 = 2.0;
const RECENT_BATCHES: usize = 10;

pub struct Epochs<'a> {
    host: &'a Supervised,
    samples: &'a [Sample],
    batch: usize,
    last_batch: bool,
    /// The epoch that `order` is for.
    ordered: Option<u64>,
    order: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Score {
    pub loss: f64,
    /// `None` for a single output that is not a class.
    pub accuracy: Option<f64>,
}

impl<'a> Epochs<'a> {
    pub fn new(host: &'a Supervised, samples: &'a [Sample], batch: usize, last_batch: bool) -> Result<Self> {
        if samples.len() < if last_batch { 1 } else { batch } {
            let cause = format!("the data holds {} samples, and the design takes batches of {batch}", samples.len());
            return Err(Error::bad_data(cause, "give more data or --last-batch, or build with a smaller --batch"));
        }
        Ok(Self { host, samples, batch, last_batch, ordered: None, order: Vec::new() })
    }

    pub fn steps_per_epoch(&self) -> u64 {
        (if self.last_batch { self.samples.len().div_ceil(self.batch) } else { self.samples.len() / self.batch }) as u64
    }

    /// Learns from the batch that the session's progress has reached.
    pub fn step(&mut self, session: &mut Session) -> Result<()> {
        let progress = &session.progress;
        let epoch = progress.steps / self.steps_per_epoch();
        let first = (progress.steps % self.steps_per_epoch()) as usize * self.batch;
        if self.ordered.replace(epoch) != Some(epoch) {
            self.order = (0..self.samples.len()).collect();
            if progress.shuffle {
                fastrand::Rng::with_seed(progress.seed ^ epoch.rotate_left(32)).shuffle(&mut self.order);
            }
            session.follow_schedule(epoch)?;
        }
        let frames = self.order[first..].iter().take(self.batch).map(|&index| self.host.frame(&self.samples[index]));
        let frames = frames.collect_vec();
        let losses =
            if frames.len() < self.batch { session.learn_short(&frames)? } else { session.learn(&frames)?.codes };
        session.progress.losses.push((real(losses.iter().sum(), self.host.loss_fraction) / frames.len() as f64) as f32);
        session.progress.steps += 1;
        Ok(())
    }

    /// From the engine's own outputs. The accuracy is the first one's.
    pub fn test(&self, session: &mut Session, samples: &[Sample]) -> Result<Score> {
        let (outputs, _) = session.infer(samples.iter().map(|sample| &sample.input[..]))?;
        let heads = &self.host.heads;
        let given = stretches(heads.iter().map(|head| head.output.elements()));
        let scores =
            izip!(heads, given, stretches(heads.iter().map(Head::wanted_count))).map(|(head, given, wanted)| {
                let pairs = outputs.iter().zip(samples);
                score(
                    head,
                    &pairs
                        .map(|(output, sample)| [&output[given.clone()], &sample.wanted[wanted.clone()]])
                        .collect_vec(),
                )
            });
        let scores = scores.collect_vec();
        Ok(Score { loss: scores.iter().map(|score| score.loss).sum(), ..scores[0] })
    }
}

/// Each pair is an output, and what it should be.
fn score(head: &Head, pairs: &[[&[f64]; 2]]) -> Score {
    let mean = |of: &dyn Fn(&[f64], &[f64]) -> f64| {
        pairs.iter().map(|[output, wanted]| of(output, wanted)).sum::<f64>() / pairs.len() as f64
    };
    let loss = mean(&|output, wanted| match head.loss {
        Loss::Mse => {
            output.iter().zip(wanted).map(|(own, wanted)| (own - wanted).powi(2)).sum::<f64>() / output.len() as f64
        }
        Loss::CrossEntropy if head.gives_probabilities => {
            -output[wanted[0] as usize].max(real(1, head.output_fraction + 1)).ln()
        }
        Loss::CrossEntropy => {
            let largest = output[top_class(output)];
            output.iter().map(|logit| (logit - largest).exp()).sum::<f64>().ln() + largest - output[wanted[0] as usize]
        }
    });
    let is_one_hot = |wanted: &[f64]| wanted.iter().filter(|&&value| value != 0.0).eq(&[1.0]) && wanted.len() > 1;
    let has_classes = head.loss == Loss::CrossEntropy || pairs.iter().all(|[_, wanted]| is_one_hot(wanted));
    Score {
        loss,
        accuracy: has_classes.then(|| mean(&|output, wanted| f64::from(top_class(output) == top_class(wanted)))),
    }
}

pub fn mean(losses: &[f32]) -> f32 {
    losses.iter().sum::<f32>() / losses.len().max(1) as f32
}

/// The first batches' loss and the last ones', if the run has diverged.
pub fn divergence(losses: &[f32], batch: usize) -> Option<[f32; 2]> {
    // One small batch says little.
    let (first, rest) = losses.split_at_checked(RECENT_BATCHES.div_ceil(batch))?;
    let [first, last] = [first, &rest[rest.len().saturating_sub(RECENT_BATCHES * first.len())..]].map(mean);
    (last > DIVERGED * first).then_some([first, last])
}
