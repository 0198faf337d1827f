//! Training on samples with labels or targets.

use super::backward::Descent;
use super::formats::Precision;
use super::forward::Pass;
use super::marks::Norm;
use super::network::Weights;
use super::tape::{POSITIVE, Scale, Tape};
use super::view::View;
use super::*;
use crate::optimizer::{Rounded, Settings, WidthRequest, fraction_bits};
use crate::{Error, Result};
use itertools::{Itertools, izip};
use std::ops::Range;

/// Calibration trains on real numbers for about so many steps of its loops, in batches of at most so many samples.
const CALIBRATION_WORK: usize = 200_000_000;
const CALIBRATION_BATCH: usize = 16;
const CALIBRATION_STEPS: usize = 300;
/// Ranges that activations and gradients have at least, as they grow far beyond where they start.
const LEAST_ACTIVATION: f64 = 64.0;
const LEAST_GRADIENT: f64 = 2.0;
/// The registers could not count the samples of a larger batch.
const MOST_COUNTED: usize = 1 << 16;

pub struct SupervisedRequest<'a> {
    pub network: Network,
    pub optimizer: Settings,
    pub widths: WidthRequest,
    /// One for each output.
    pub losses: Vec<Loss>,
    pub batch: usize,
    pub headroom: f64,
    pub samples: &'a [Sample],
}

pub struct SupervisedWorkload {
    pub host: Supervised,
    pub rounded: Vec<Rounded>,
    network: Network,
    batch: usize,
    precision: Precision,
}

/// The tensors whose formats the host must know.
struct Sent {
    losses: TensorId,
    outputs: Vec<TensorId>,
}

impl SupervisedRequest<'_> {
    /// But for the formats of what the engine sends.
    fn host(&self) -> Result<Supervised> {
        let [inputs, outputs] = self.network.model.signatures();
        let fraction = |values: fn(&Sample) -> &Vec<f64>, own: Range<usize>| {
            let all = self.samples.iter().flat_map(|sample| &values(sample)[own.clone()]);
            let peak = all.fold(0.0, |peak, value| value.abs().max(peak));
            fraction_bits(PORT.bits(), if peak > 0.0 { 2.0 * peak } else { 1.0 })
        };
        let feeds = inputs.iter().zip(stretches(inputs.iter().map(|input| input.elements())));
        let feeds =
            feeds.map(|(input, own)| Feed { input: input.clone(), fraction: fraction(|sample| &sample.input, own) });
        let counts = outputs.iter().zip(&self.losses).map(|(output, loss)| loss.wanted_count(output.elements()));
        let heads = izip!(&outputs, &self.losses, &self.network.logits, stretches(counts));
        let heads = heads.map(|(output, &loss, &(_, gives_probabilities), own)| {
            if loss == Loss::CrossEntropy && !(2..=PORT.high as usize).contains(&output.elements()) {
                let cause = format!(
                    "cross-entropy needs 2 to {} classes, and the output {:?} gives {}",
                    PORT.high,
                    output.name,
                    output.elements()
                );
                return Err(Error::unsupported(cause, "give the model one output for each class, or use --loss mse"));
            }
            let wanted_fraction = if loss == Loss::Mse { fraction(|sample| &sample.wanted, own) } else { 0 };
            Ok(Head { output: output.clone(), loss, gives_probabilities, wanted_fraction, output_fraction: 0 })
        });
        Ok(Supervised { inputs: feeds.collect(), heads: heads.try_collect()?, loss_fraction: 0 })
    }

    pub fn calibrate(self) -> Result<SupervisedWorkload> {
        self.optimizer.check()?;
        let host = self.host()?;
        let Self { network, batch, headroom, samples, .. } = self;
        let per_channel =
            |(&id, norm): (&usize, &Norm)| network.model.nodes[id].elements() / norm.statistics[0].1.len();
        if network.norms.iter().map(per_channel).any(|count| count * batch < 2) {
            let cause = "a BatchNorm that learns needs more than one value for each channel";
            return Err(Error::bad_setting(cause, "give a --batch of 2 or more"));
        }
        let (optimizer, rounded) = self.optimizer.as_built();
        let precision = Precision { optimizer, widths: self.widths.complete(&optimizer)?, headroom, peaks: Vec::new() };
        let mut workload = SupervisedWorkload { host, rounded, network, batch, precision };

        let part = batch.min(CALIBRATION_BATCH);
        let (tape, sent) = workload.write(part, part)?;
        tape.check_size()?;
        let work: usize = tape
            .program
            .words
            .iter()
            .flat_map(|word| &word.operation)
            .map(|each| super::Loop::product(&each.loops))
            .sum();
        let mut machine = Machine::real(&tape, optimizer);
        let mut frames = samples.iter().cycle().map(|sample| workload.host.frame(sample));
        // The first step comes before any update, so a rate that diverges cannot blow the ranges up.
        let mut sane: Option<Vec<f64>> = None;
        for _ in 0..(CALIBRATION_WORK / work).clamp(1, CALIBRATION_STEPS) {
            machine.feed(&frames.by_ref().take(part).concat());
            let first = sane.get_or_insert_with(|| machine.peaks.clone());
            if machine.peaks[sent.losses] > 64.0 * first[sent.losses] {
                machine.peaks.clone_from(first);
                break;
            }
        }
        machine.set(Register::Learning, 0)?;
        samples.iter().take(part).for_each(|sample| _ = machine.feed(&workload.host.input_frame(&sample.input)));
        workload.precision.peaks = machine.peaks;
        let program = tape.into_program(&workload.precision)?;
        workload.host.loss_fraction = program.tensors[sent.losses].fraction;
        for (head, output) in workload.host.heads.iter_mut().zip(sent.outputs) {
            head.output_fraction = program.tensors[output].fraction;
        }
        Ok(workload)
    }
}

/// Adds the registers that make a batch shorter. Returns a count for each row that is above zero if its sample counts.
fn count_samples(tape: &mut Tape, part: usize, batch: usize) -> View {
    let fraction = WORD.high.ilog2() as i32 + batch.ilog2() as i32;
    let weight = Setting::code(fraction, (batch as f64).recip()).unwrap_or(0);
    tape.program.settings.extend([
        Setting { register: Register::Samples, reset: batch as u32, fraction: Some(0) },
        Setting { register: Register::SampleWeight, reset: weight, fraction: Some(fraction) },
    ]);
    let [before, left] = [(); 2].map(|()| tape.scaled(&[part, 1], Scale::Fraction(0)));
    let rows = (0..part as u32).collect_vec();
    tape.preset(before.tensor, &rows, &rows.iter().map(|&row| -f64::from(row)).collect_vec());
    tape.product(&left, Source::Register(Register::Samples), 1.0).plus(&before);
    left
}

impl SupervisedWorkload {
    /// Takes so many frames, with so many words after the inputs. Returns the inputs, and the whole frames.
    fn receive(&self, tape: &mut Tape, count: usize, more_words: usize) -> (Vec<View>, View) {
        let feeds = &self.host.inputs;
        tape.at_site("the input");
        let frames = tape.scaled(&[count, self.host.input_count() + more_words], Scale::Fraction(feeds[0].fraction));
        tape.receive(&frames);
        let inputs = feeds.iter().zip(stretches(feeds.iter().map(|each| each.input.elements()))).map(|(feed, own)| {
            let codes = frames.slice(1, own.start, own.len());
            if feed.fraction == feeds[0].fraction {
                return codes;
            }
            let input = tape.scaled(&codes.shape(), Scale::Fraction(feed.fraction));
            tape.copy(&input, &codes).gain = feeds[0].fraction - feed.fraction;
            input
        });
        (inputs.collect(), frames)
    }

    /// Sends each sample's loss. Returns that tensor, and its gradient for each output.
    fn compare(&self, tape: &mut Tape, outputs: &[View], frames: &View) -> (TensorId, Vec<View>) {
        let host = &self.host;
        tape.at_site("the loss");
        let total = tape.wide(&[frames.axes[0].0, 1], Scale::Calibrated(LEAST_ACTIVATION));
        let heads = izip!(&host.heads, outputs, stretches(host.heads.iter().map(Head::wanted_count)));
        let seeds = heads.map(|(head, output, own)| {
            tape.least = LEAST_ACTIVATION;
            let wanted = frames.slice(1, host.input_count() + own.start, own.len());
            let wanted = (&wanted, host.inputs[0].fraction - head.wanted_fraction);
            if own.start == 0 {
                return head.loss.write(tape, output, wanted, &total);
            }
            let losses = tape.tensor(&total.shape());
            let seed = head.loss.write(tape, output, wanted, &losses);
            tape.copy(&total, &losses).accumulate();
            seed
        });
        let seeds = seeds.collect();
        tape.send_last(true);
        (total.tensor, seeds)
    }

    /// Returns the tensor of the losses.
    fn learn(
        &self,
        tape: &mut Tape,
        weights: &mut Weights,
        parameters: Range<usize>,
        [part, batch]: [usize; 2],
    ) -> Result<TensorId> {
        let Self { network, host, .. } = self;
        tape.at_site("the loss");
        // A sample that does not count would still move a BatchNorm's statistics.
        let can_be_short = network.norms.is_empty() && (2..=MOST_COUNTED).contains(&self.batch);
        let left = can_be_short.then(|| count_samples(tape, part, batch));
        let (mut descent, factor) = Descent::begin(tape, parameters, batch, LEAST_GRADIENT);
        let (inputs, frames) = self.receive(tape, part, host.heads.iter().map(Head::wanted_count).sum());
        let first = tape.here();
        let ends = izip!(&host.heads, &network.model.outputs, &network.logits);
        let ends = ends.map(|(head, &(_, output), &(logits, _))| if head.loss == Loss::Mse { output } else { logits });
        tape.least = LEAST_ACTIVATION;
        let outputs = Pass::new(tape, network, weights, &inputs, true).run_all(&ends.collect_vec())?;
        let words = [first, tape.here()];
        let (losses, seeds) = self.compare(tape, &outputs, &frames);
        let starts = outputs.iter().zip(&seeds).map(|(output, seed)| {
            let Some(left) = &left else { return Operation::of_views(output, factor, seed) };
            tape.product(seed, seed, left).test = Some(POSITIVE);
            let weighed = Operation::of_views(output, Source::Register(Register::SampleWeight), seed);
            Operation { gain: batch.ilog2() as i32, ..weighed }
        });
        let starts = starts.collect();
        if let Some(left) = left.filter(|_| part < batch) {
            tape.product(&left, -(part as f64), 1.0).accumulate();
        }
        tape.least = LEAST_GRADIENT;
        descent.back(tape, words, starts)?;
        descent.finish(tape, Register::Rate);
        tape.event(Event::Updated);
        tape.rest();
        Ok(losses)
    }

    /// Sends the codes of all outputs as one frame, and returns their tensors.
    fn infer(&self, tape: &mut Tape, weights: &mut Weights) -> Result<Vec<TensorId>> {
        let Self { network, host, .. } = self;
        let (inputs, _) = self.receive(tape, 1, 0);
        tape.least = LEAST_ACTIVATION;
        let ends = network.model.outputs.iter().map(|&(_, output)| output).collect_vec();
        let outputs = Pass::new(tape, network, weights, &inputs, false).run_all(&ends)?;
        let counts = || outputs.iter().map(|output| output.axes[1].0);
        let codes = tape.scaled(&[1, counts().sum()], Scale::Fraction(0));
        for (head, output, own) in izip!(&host.heads, &outputs, stretches(counts())) {
            tape.copy(&codes.slice(1, own.start, own.len()), output).gain = head.output_fraction;
        }
        if outputs.len() > 1 {
            tape.copy(&codes, &codes);
        }
        tape.send_last(false);
        tape.rest();
        Ok(outputs.iter().map(|output| output.tensor).collect())
    }

    fn write(&self, part: usize, batch: usize) -> Result<(Tape, Sent)> {
        let mut tape = Tape::new(batch / part, self.precision.optimizer.lr, 0);
        let (mut weights, parameters) = self.network.bind(&mut tape)?;
        let losses =
            tape.only(Flag::Learning, true, |tape| self.learn(tape, &mut weights, parameters, [part, batch]))?;
        let outputs = self.infer(&mut tape, &mut weights)?;
        tape.publishing();
        Ok((tape, Sent { losses, outputs }))
    }
}

impl Workload for SupervisedWorkload {
    fn batch(&self) -> usize {
        self.batch
    }

    fn program(&self, part: usize) -> Result<Program> {
        self.write(part, self.batch)?.0.into_program(&self.precision)
    }
}
