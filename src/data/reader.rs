//! A file of frames, checked against the model's tensors and read a few frames at a time.

use super::Frames;
use super::numpy::{self, Array};
use hwgen_compiler::model::Signature;
use hwgen_compiler::{Context, Error, Result};
use itertools::Itertools;
use std::ops::Range;
use std::path::Path;

pub struct Reader<'a> {
    path: &'a Path,
    signatures: &'a [Signature],
    arrays: Vec<(String, Array)>,
    /// Each signature's index into `arrays`.
    chosen: Vec<usize>,
    pub frames: usize,
}

impl<'a> Reader<'a> {
    pub fn open(path: &'a Path, signatures: &'a [Signature]) -> Result<Self> {
        let arrays = numpy::open(path)?;
        let choose = || {
            let found = signatures.iter().map(|signature| {
                let index = find(&arrays, signature, signatures)?;
                Ok((index, count_frames(&arrays[index].1, signature)?))
            });
            let (chosen, counts): (Vec<usize>, Vec<usize>) = found.collect::<Result<_>>()?;
            let frames = counts.iter().all_equal_value().map_err(|_| {
                let cause = format!("its tensors hold different numbers of frames: {counts:?}");
                Error::new(cause, "give every tensor the same frames")
            })?;
            Ok((chosen, *frames))
        };
        let (chosen, frames) = choose().within(|| path.display())?;
        Ok(Self { path, signatures, arrays, chosen, frames })
    }

    pub fn read(&self, frames: Range<usize>) -> Result<Frames> {
        let mut read = vec![Vec::new(); frames.len()];
        for (signature, &index) in self.signatures.iter().zip(&self.chosen) {
            let size = signature.elements();
            let values = self.arrays[index].1.values(frames.start * size..frames.end * size);
            let values = values.map_err(|error| Error::io("read", self.path, error))?;
            check_values(&values, signature, frames.start).within(|| self.path.display())?;
            read.iter_mut().zip(values.chunks(size)).for_each(|(frame, values)| frame.push(values.to_vec()));
        }
        Ok(read)
    }
}

fn find(arrays: &[(String, Array)], signature: &Signature, all: &[Signature]) -> Result<usize> {
    let named = |wanted: &str| arrays.iter().position(|(name, _)| name == wanted);
    let only = || if arrays.len() == 1 { Some(0) } else { named("inputs") }.filter(|_| all.len() == 1);
    named(&signature.name).or_else(only).ok_or_else(|| {
        let names = all.iter().map(|signature| &signature.name).collect_vec();
        Error::new(
            format!("it holds no tensor {:?}", signature.name),
            format!("give a .npz file with the keys {names:?}"),
        )
    })
}

fn count_frames(array: &Array, signature: &Signature) -> Result<usize> {
    let significant = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect_vec();
    let (wanted, frame) = (significant(&signature.shape), significant(array.shape.get(1..).unwrap_or_default()));
    let name = &signature.name;
    if frame != wanted && significant(&array.shape) != wanted {
        let cure = match frame.iter().sorted().eq(wanted.iter().sorted()) {
            true => "the axes are in another order, such as NHWC for NCHW: transpose the data",
            false => "stack frames of the model's own shape on axis 0",
        };
        return Err(Error::new(
            format!("{name:?} has shape {:?}, but the model takes frames of shape {:?}", array.shape, signature.shape),
            cure,
        ));
    }
    if array.count() == 0 {
        return Err(Error::new(format!("{name:?} holds no frames"), "give at least one frame"));
    }
    Ok(array.count() / signature.elements())
}

fn check_values(values: &[f64], signature: &Signature, first_frame: usize) -> Result<()> {
    let codes = signature.dtype.codes();
    // With no early exit, this is a vector loop.
    if codes.is_none() && !values.iter().fold(false, |any, value| any | value.is_nan()) {
        return Ok(());
    }
    let invalid = |&&value: &&f64| {
        value.is_nan() || codes.is_some_and(|codes| value as i64 as f64 != value || !codes.contains(value as i64))
    };
    let Some((index, value)) = values.iter().find_position(invalid) else { return Ok(()) };
    let cure = codes.map_or("remove or replace the frames with NaN".into(), |codes| {
        format!("the model takes whole numbers in {codes}: quantize the data first")
    });
    let (frame, element) = (first_frame + index / signature.elements(), index % signature.elements());
    Err(Error::new(format!("{:?} holds {value} in frame {frame}, element {element}", signature.name), cure))
}
