//! Values that are checked as they are read.

use hwgen_compiler::compress::{BITS, Pruning};
use hwgen_compiler::door::Sizes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct Bits(pub u32);

impl TryFrom<u32> for Bits {
    type Error = String;

    fn try_from(bits: u32) -> Result<Self, String> {
        if BITS.contains(&bits) {
            Ok(Self(bits))
        } else {
            Err(format!("a width is {} to {} bits", BITS.start(), BITS.end()))
        }
    }
}

impl std::str::FromStr for Bits {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().unwrap_or(0).try_into()
    }
}

/// A number or a string in the file.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "String")]
pub struct Prune(pub Pruning);

impl TryFrom<toml::Value> for Prune {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map(Self)
    }
}

impl From<Prune> for String {
    fn from(prune: Prune) -> Self {
        prune.0.to_string()
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shape(pub(super) Sizes);

impl TryFrom<String> for Shape {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl From<Shape> for String {
    fn from(shape: Shape) -> Self {
        shape.0.to_string()
    }
}
