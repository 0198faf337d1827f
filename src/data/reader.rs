//! A file of frames, checked against the model's tensors and read a few frames at a time.

use super::array::Array;
use super::csv::Wanted;
use super::fitting::Fitting;
use super::images::Images;
use super::scaling::{Scaler, Scaling};
use super::{Frames, file, significant};
use hwgen_compiler::ir::model::Signature;
use hwgen_compiler::{Context, Error, Result};
use itertools::{Itertools, izip};
use multiversion::multiversion;
use rayon::prelude::*;
use std::ops::Range;
use std::path::Path;
use std::sync::Once;

/// One thread reads about so many at a time.
const BATCH_VALUES: usize = 1 << 16;

enum Stored {
    /// With each signature's index among them.
    Arrays(Vec<(String, Array)>, Vec<usize>),
    Images(Images, Fitting),
}

pub struct Reader<'a> {
    path: &'a Path,
    signatures: &'a [Signature],
    scalers: Vec<Option<Scaler>>,
    stored: Stored,
    pub frames: usize,
    warned_of_infinity: Once,
}

impl<'a> Reader<'a> {
    pub fn open(path: &'a Path, signatures: &'a [Signature], scaling: &Scaling) -> Result<Self> {
        let scalers = signatures.iter().map(|signature| scaling.scaler(signature)).collect::<Result<_>>()?;
        let (frames, stored) = match Images::open(path)? {
            Some(images) => {
                check_for_images(signatures, scaling).within(|| path.display())?;
                (images.count(), Stored::Images(images, scaling.images))
            }
            None => {
                let arrays = file::open(path, &scaling.columns, Wanted::Tensors(signatures))?;
                if scaling.images != Fitting::default() {
                    log::warn!("{} holds no images, so the flags for images leave it as it is", path.display());
                }
                if !scaling.columns.inputs.is_empty() && arrays.iter().any(|(_, array)| !array.has_flat_rows) {
                    log::warn!("{} has no header, so --columns leaves it as it is", path.display());
                }
                let (chosen, frames) = choose(&arrays, signatures).within(|| path.display())?;
                (frames, Stored::Arrays(arrays, chosen))
            }
        };
        Ok(Self { path, signatures, scalers, stored, frames, warned_of_infinity: Once::new() })
    }

    pub fn read(&self, frames: Range<usize>) -> Result<Frames> {
        let mut read: Frames = frames.clone().map(|_| Vec::with_capacity(self.signatures.len())).collect();
        for (index, signature) in self.signatures.iter().enumerate() {
            let tensors = match &self.stored {
                Stored::Arrays(arrays, chosen) => {
                    let tensors = arrays[chosen[index]].1.parts(frames.clone(), signature.elements());
                    tensors.map_err(|error| Error::io("read", self.path, error))?
                }
                Stored::Images(images, fitting) => {
                    let each: Vec<_> =
                        frames.clone().into_par_iter().map(|frame| images.read(frame, signature, fitting)).collect();
                    each.into_iter().try_collect()?
                }
            };
            for (number, frame, mut values) in izip!(frames.clone(), &mut read, tensors) {
                self.scalers[index].iter().for_each(|scaler| scaler.apply(&mut values));
                self.check(&values, signature, number)?;
                frame.push(values);
            }
        }
        Ok(read)
    }

    fn check(&self, values: &[f64], signature: &Signature, frame: usize) -> Result<()> {
        let is_finite = are_finite(values);
        if !is_finite || !signature.dtype.is_float() {
            check_values(values, signature, frame).within(|| self.path.display())?;
        }
        if !is_finite {
            let (path, name) = (self.path.display(), &signature.name);
            let warn = || log::warn!("{path}: {name:?} holds infinity, which hardware takes as the end of its range");
            self.warned_of_infinity.call_once(warn);
        }
        Ok(())
    }

    pub fn read_all(&self) -> Result<Frames> {
        let batch = BATCH_VALUES.div_ceil(self.signatures.iter().map(Signature::elements).sum::<usize>().max(1));
        let firsts = (0..self.frames).into_par_iter().step_by(batch);
        let batches: Vec<_> = firsts.map(|first| self.read(first..self.frames.min(first + batch))).collect();
        batches.into_iter().flatten_ok().collect()
    }
}

/// Only an exponent of all ones carries into the sign. In this form, it is a vector loop on any processor.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn are_finite(values: &[f64]) -> bool {
    let mut any = 0;
    for value in values {
        any |= (value.to_bits() & f64::INFINITY.to_bits()) + f64::MIN_POSITIVE.to_bits();
    }
    any >> 63 == 0
}

fn check_for_images(signatures: &[Signature], scaling: &Scaling) -> Result<()> {
    match signatures {
        [only] if only.dtype.is_float() && !scaling.is_given() => Err(Error::bad_data(
            "images do not say how the model wants their pixels scaled",
            "give --scale 1/255 for 0 to 1, or --scale 1 for 0 to 255, and --mean if training took one off; or --normalize",
        )),
        [_] => Ok(()),
        _ => Err(Error::bad_data(
            format!("images give one tensor, and the model has {}", signatures.len()),
            "give a .npz file keyed by tensor name",
        )),
    }
}

/// Each signature's array, and the number of frames.
fn choose(arrays: &[(String, Array)], signatures: &[Signature]) -> Result<(Vec<usize>, usize)> {
    let found = signatures.iter().map(|signature| {
        let index = find(arrays, signature, signatures)?;
        Ok((index, count_frames(&arrays[index].1, signature)?))
    });
    let (chosen, counts): (Vec<usize>, Vec<usize>) = found.collect::<Result<_>>()?;
    let frames = counts.iter().all_equal_value().map_err(|_| {
        Error::bad_data(
            format!("its tensors hold different numbers of frames: {counts:?}"),
            "give every tensor the same frames",
        )
    })?;
    Ok((chosen, *frames))
}

fn find(arrays: &[(String, Array)], signature: &Signature, all: &[Signature]) -> Result<usize> {
    let named = |wanted: &str| arrays.iter().position(|(name, _)| name == wanted);
    let only = || {
        if matches!(arrays, [(key, _)] if key != "labels" && key != "targets") { Some(0) } else { named("inputs") }
            .filter(|_| all.len() == 1)
    };
    named(&signature.name).or_else(only).ok_or_else(|| {
        let names = all.iter().map(|signature| &signature.name).collect_vec();
        let keys = arrays.iter().map(|(key, _)| key).collect_vec();
        Error::bad_data(
            format!("it holds no tensor {:?}: its keys are {keys:?}", signature.name),
            format!("give a .npz file with the keys {names:?}"),
        )
    })
}

fn count_frames(array: &Array, signature: &Signature) -> Result<usize> {
    let wanted = significant(&signature.shape);
    let name = &signature.name;
    if array.count() == 0 {
        return Err(Error::bad_data(format!("{name:?} holds no frames"), "give at least one frame"));
    }
    // With or without the batch axis.
    let frames = [array.shape.get(1..).unwrap_or_default(), &array.shape].map(significant);
    // Rows and columns have one way to lie in a line. With channels there are two.
    let flattens = |whole: &[usize], flat: &[usize]| {
        flat == [whole.iter().product::<usize>()] && (whole.len() == 2 || array.has_flat_rows)
    };
    if frames.contains(&wanted) || flattens(&frames[0], &wanted) || flattens(&wanted, &frames[0]) {
        return Ok(array.count() / signature.elements());
    }
    let is_reordered = |frame: &Vec<usize>| frame.iter().sorted().eq(wanted.iter().sorted());
    let cure = match frames.iter().find(|frame| is_reordered(frame)).map(Vec::as_slice) {
        Some(&[h, w, c]) if [c, h, w] == wanted[..] => {
            "the file is NHWC and the model NCHW: save x.transpose(0, 3, 1, 2)".into()
        }
        Some(&[c, h, w]) if [h, w, c] == wanted[..] => {
            "the file is NCHW and the model NHWC: save x.transpose(0, 2, 3, 1)".into()
        }
        Some(_) => "the axes are in another order: transpose the data".into(),
        None if array.has_flat_rows => {
            format!(
                "give {} numbers in each row, and head a column of classes `label` and one of row numbers `id`; \
                 or name them with --columns and --label-column",
                signature.elements()
            )
        }
        None => "stack frames of the model's own shape on axis 0".to_owned(),
    };
    Err(Error::bad_data(
        format!("{name:?} has shape {:?}, but the model takes frames of shape {:?}", array.shape, signature.shape),
        cure,
    ))
}

fn check_values(values: &[f64], signature: &Signature, frame: usize) -> Result<()> {
    let codes = signature.dtype.codes();
    let invalid = |&&value: &&f64| {
        value.is_nan() || codes.is_some_and(|codes| value as i64 as f64 != value || !codes.contains(value as i64))
    };
    let Some((element, value)) = values.iter().find_position(invalid) else { return Ok(()) };
    let cure = codes.map_or("remove or replace the frames with NaN".into(), |codes| {
        format!("the model takes whole numbers in {codes}: quantize the data first")
    });
    Err(Error::bad_data(format!("{:?} holds {value} in frame {frame}, element {element}", signature.name), cure))
}

/// The same checks, for frames that come from no file.
pub fn check_frames(frames: &[Vec<Vec<f64>>], signatures: &[Signature]) -> Result<()> {
    let sizes = signatures.iter().map(Signature::elements).collect_vec();
    if frames.is_empty() || frames.iter().any(|frame| !frame.iter().map(Vec::len).eq(sizes.iter().copied())) {
        return Err(Error::bad_data(
            "the frames do not suit the model",
            format!("give at least one, each with tensors of {sizes:?} elements"),
        ));
    }
    let mut tensors = frames
        .iter()
        .enumerate()
        .flat_map(|(index, frame)| frame.iter().zip(signatures).map(move |pair| (index, pair)));
    tensors.try_for_each(|(index, (values, signature))| check_values(values, signature, index))
}
