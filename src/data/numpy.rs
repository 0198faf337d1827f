//! NumPy's `.npy` and `.npz` files, read and written a part at a time.

use super::array::{Array, Element, Source};
use half::f16;
use hwgen_compiler::ir::tensor::DataType;
use multiversion::multiversion;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};
use std::io::{self, Read, Seek, SeekFrom, Write};
use tempfile::SpooledTempFile;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// Larger arrays wait in a temporary file.
const SPOOL_BYTES: usize = 4 << 20;
/// NumPy's own limit. A header's parser takes memory and stack for whatever it is given.
const HEADER_BYTES: usize = 10_000;

pub fn spool() -> SpooledTempFile {
    SpooledTempFile::new(SPOOL_BYTES)
}

pub fn spooled(mut source: impl Read) -> io::Result<Box<dyn Source>> {
    let mut copy = spool();
    io::copy(&mut source, &mut copy)?;
    Ok(Box::new(copy))
}

pub fn from_npz(source: Box<dyn Source>) -> io::Result<Vec<(String, Array)>> {
    let mut archive = zip::ZipArchive::new(source)?;
    let names: Vec<String> = archive.file_names().map(|name| name.map(Into::into)).collect::<Result<_, _>>()?;
    let keyed = names.iter().filter_map(|name| Some((name, name.strip_suffix(".npy")?)));
    // An array of something else, such as the names of the classes, matters only if there is no other.
    let mut arrays = Vec::new();
    let mut fault = io::Error::other("it is an archive without arrays, such as a workbook");
    for (name, key) in keyed {
        match from_npy(spooled(archive.by_name(name)?)?) {
            Ok(array) => arrays.push((key.into(), array)),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => fault = error,
            Err(error) => return Err(error),
        }
    }
    if arrays.is_empty() { Err(fault) } else { Ok(arrays) }
}

fn unsupported(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, what)
}

fn read_header(source: &mut Box<dyn Source>) -> io::Result<(NpyHeader, u64)> {
    let mut start = Vec::new();
    source.rewind()?;
    source.take(HEADER_BYTES as u64).read_to_end(&mut start)?;
    let end = match start.strip_prefix(MAGIC) {
        Some(&[1, _, low, high, ..]) => 10 + usize::from(u16::from_le_bytes([low, high])),
        Some(&[_, _, low, high, 0, 0, ..]) => 12 + usize::from(u16::from_le_bytes([low, high])),
        _ => return Err(io::Error::other("it does not start as one")),
    };
    let header = start.get(..end).ok_or_else(|| io::Error::other("its header is truncated, or too long"))?;
    // An array of numbers has one dictionary and one tuple.
    if header[10..].iter().filter(|byte| b"{[(".contains(byte)).count() > 3 {
        return Err(unsupported("it holds records".into()));
    }
    let sizes = header[10..].split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let mut sizes = sizes.map(|digits| String::from_utf8_lossy(digits).parse::<u64>().ok());
    if sizes.try_fold(1u64, |count, size| count.checked_mul(size?.max(1))).is_none() {
        return Err(io::Error::other("its shape is too large"));
    }
    Ok((NpyHeader::from_reader(header)?, end as u64))
}

pub fn from_npy(mut source: Box<dyn Source>) -> io::Result<Array> {
    let (header, start) = read_header(&mut source)?;
    let DType::Plain(kind) = header.dtype() else { return Err(unsupported("it holds records".into())) };
    let element = element(&kind)?;
    let end = source.seek(SeekFrom::End(0))?;
    let bytes = header.shape().iter().try_fold(element.bytes as u64, |bytes, &count| bytes.checked_mul(count));
    if bytes.is_none_or(|bytes| bytes > end - start) {
        return Err(io::Error::other("it is truncated"));
    }
    let array = Array::new(header.shape().iter().map(|&size| size as usize).collect(), element, source, start);
    if header.order() == Order::C || array.count() == 0 { Ok(array) } else { array.into_row_major() }
}

/// The file does not say which kind it is. As NumPy does, this takes the processor's own: 80 bits on x86, and else 128.
fn long_double(bits: u128) -> f64 {
    let (head, significand) = match cfg!(target_arch = "x86_64") {
        true => ((bits >> 64) as u16, bits as u64),
        false => ((bits >> 112) as u16, 1 << 63 | (bits >> 49) as u64),
    };
    let magnitude = match head & 0x7fff {
        0x7fff if significand << 1 != 0 => f64::NAN,
        exponent => libm::ldexp(significand as f64, i32::from(exponent) - 16383 - 63),
    };
    if head >> 15 == 1 { -magnitude } else { magnitude }
}

/// What most files hold.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn from_float32(bytes: &[u8]) -> Vec<f64> {
    let mut values = vec![0.0; bytes.len() / 4];
    for (value, &bytes) in values.iter_mut().zip(bytes.as_chunks().0) {
        *value = f32::from_le_bytes(bytes).into();
    }
    values
}

pub(super) fn element(kind: &TypeStr) -> io::Result<Element> {
    macro_rules! from {
        ($type:ty) => {
            |bytes| bytes.as_chunks().0.iter().map(|&bytes| <$type>::from_le_bytes(bytes) as f64).collect()
        };
    }
    let convert: fn(&[u8]) -> Vec<f64> = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) => {
            |bytes| bytes.as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).into()).collect()
        }
        (TypeChar::Float, 4) => from_float32,
        (TypeChar::Float, 8) => from!(f64),
        (TypeChar::Int, 1) => from!(i8),
        (TypeChar::Int, 2) => from!(i16),
        (TypeChar::Int, 4) => from!(i32),
        (TypeChar::Int, 8) => from!(i64),
        (TypeChar::Uint | TypeChar::Bool, 1) => from!(u8),
        (TypeChar::Uint, 2) => from!(u16),
        (TypeChar::Uint, 4) => from!(u32),
        (TypeChar::Uint, 8) => from!(u64),
        (TypeChar::Float, 16) => {
            |bytes| bytes.as_chunks().0.iter().map(|&bytes| long_double(u128::from_le_bytes(bytes))).collect()
        }
        (TypeChar::Complex, _) => {
            return Err(unsupported("they are complex, so save the part that the model takes".into()));
        }
        _ => return Err(unsupported(format!("its type is {kind}"))),
    };
    Ok(Element { bytes: kind.size_field() as usize, big_endian: kind.endianness() == Endianness::Big, convert })
}

/// NumPy's letter for the type that holds the values, and its bytes.
fn stored_as(dtype: DataType) -> (char, usize) {
    match dtype {
        DataType::Float { bits: 16 } => ('f', 2),
        DataType::Float { bits: 32 } => ('f', 4),
        DataType::Float { .. } => ('f', 8),
        DataType::Bool => ('b', 1),
        DataType::Integer { bits, signed } => {
            (if signed { 'i' } else { 'u' }, (bits as usize).div_ceil(8).next_power_of_two())
        }
    }
}

/// The start of a `.npy` file, which [`to_bytes`] continues.
pub fn header(shape: &[usize], dtype: DataType) -> Vec<u8> {
    let start = [MAGIC, &[1, 0]].concat();
    let (letter, size) = stored_as(dtype);
    let shape = shape.iter().map(|size| format!("{size}, ")).collect::<String>();
    let order = if size == 1 { '|' } else { '<' };
    let text = format!("{{'descr': '{order}{letter}{size}', 'fortran_order': False, 'shape': ({shape}), }}");
    let length = (start.len() + 2 + text.len() + 1).next_multiple_of(64) - start.len() - 2;
    [&start[..], &(length as u16).to_le_bytes(), format!("{text:0$}\n", length - 1).as_bytes()].concat()
}

pub fn to_bytes<'a>(dtype: DataType, values: impl Iterator<Item = &'a f64>) -> Vec<u8> {
    fn each<'a, const N: usize>(values: impl Iterator<Item = &'a f64>, word: impl Fn(f64) -> [u8; N]) -> Vec<u8> {
        let mut words = Vec::new();
        values.for_each(|&value| words.push(word(value)));
        words.into_flattened()
    }
    macro_rules! whole {
        ($type:ty) => {
            each(values, |value| (value.round() as $type).to_le_bytes())
        };
    }
    match stored_as(dtype) {
        ('f', 2) => each(values, |value| f16::from_f64(value).to_le_bytes()),
        ('f', 4) => each(values, |value| (value as f32).to_le_bytes()),
        ('f', _) => each(values, f64::to_le_bytes),
        ('b', _) => each(values, |value| [u8::from(value > 0.5)]),
        ('i', 1) => whole!(i8),
        ('i', 2) => whole!(i16),
        ('i', 4) => whole!(i32),
        ('i', _) => whole!(i64),
        (_, 1) => whole!(u8),
        (_, 2) => whole!(u16),
        (_, 4) => whole!(u32),
        _ => whole!(u64),
    }
}

/// An archive of `.npy` files, by key.
pub fn to_npz<'a>(arrays: impl Iterator<Item = (&'a str, SpooledTempFile)>) -> io::Result<SpooledTempFile> {
    let mut archive = zip::ZipWriter::new(spool());
    for (name, mut array) in arrays {
        let options = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .large_file(array.stream_position()? >= u64::from(u32::MAX));
        archive.start_file(format!("{name}.npy"), options)?;
        array.rewind()?;
        io::copy(&mut array, &mut archive)?;
    }
    archive.flush()?;
    Ok(archive.finish()?)
}
