//! Warns of inputs that do not suit the model's first quantizer, which is what wrong preprocessing looks like.

use super::Reader;
use hwgen_compiler::Result;
use hwgen_compiler::ir::host::{Encoder, Host};
use itertools::Itertools;

/// Frames are sampled evenly, up to about so many values.
const SAMPLED_VALUES: usize = 1 << 16;
const SAMPLED_FRAMES: usize = 64;
/// Calibration clips a few values on purpose.
const MOST_SATURATED: f64 = 0.05;
/// Data that varies should span more than this share of the codes.
const LEAST_SPAN: f64 = 0.01;
const CURE: &str = "the preprocessing is probably not the model's: see --mean and --scale";

pub fn warn_of_saturation(reader: &Reader, host: &Host) -> Result<()> {
    let size: usize = host.inputs.iter().map(|input| input.elements()).sum();
    let sampled = (0..reader.frames).step_by(reader.frames.div_ceil(SAMPLED_VALUES.div_ceil(size).min(SAMPLED_FRAMES)));
    let frames: Vec<_> = sampled.map(|frame| reader.read(frame..frame + 1)).flatten_ok().try_collect()?;
    for encoder in host.encoders.iter().filter(|encoder| host.inputs[encoder.input].dtype.is_float()) {
        if let Some(finding) = finding(encoder, &frames.iter().map(|frame| &frame[encoder.input][..]).collect_vec()) {
            log::warn!("input {:?}: {finding}\n  help: {CURE}", host.inputs[encoder.input].name);
        }
    }
    Ok(())
}

fn finding(encoder: &Encoder, frames: &[&[f64]]) -> Option<String> {
    let meaning = encoder.meaning.as_ref()?;
    let order = encoder.order.sources();
    let lines = || meaning.scale.iter().cycle().zip(meaning.offset.iter().cycle());
    let [low, high] = [encoder.range.low, encoder.range.high].map(|end| end as f64);
    let [mut values, mut codes, mut covered] = [[f64::INFINITY, f64::NEG_INFINITY]; 3];
    let widen = |span: &mut [f64; 2], value: f64| *span = [span[0].min(value), span[1].max(value)];
    let mut saturated = 0;
    for (&at, (scale, offset)) in order.iter().zip(lines()) {
        [low, high].into_iter().for_each(|code| widen(&mut covered, code * scale + offset));
        for value in frames.iter().map(|frame| frame[at as usize]) {
            let code = (value - offset) / scale;
            saturated += usize::from(!(low - 1.0..=high + 1.0).contains(&code));
            widen(&mut values, value);
            widen(&mut codes, code);
        }
    }
    let share = saturated as f64 / (order.len() * frames.len()) as f64;
    let ([least, most], [first, last]) = (values, covered);
    let ranges = format!(
        "the data lies in {:?} to {:?}, and the quantizer covers {:?} to {:?}",
        least as f32, most as f32, first as f32, last as f32
    );
    let used = (codes[1] - codes[0]) / (high - low);
    match share > MOST_SATURATED {
        true => Some(format!("{:.0}% of the values saturate: {ranges}", 100.0 * share)),
        false => (used > 0.0 && used < LEAST_SPAN).then(|| format!("the values take only a few codes: {ranges}")),
    }
}
