//! The program as text: a line for each register, tensor, parameter and word.

use super::operations::{Cargo, Extra, Kernel, Loop, Operation, Place, Program, SideEffect, Source, Transfer, Word};
use crate::listing::{numbers, word};
use itertools::Itertools;
use std::fmt;

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.offset == 0 { write!(f, "t{}", self.tensor) } else { write!(f, "t{}{:+}", self.tensor, self.offset) }
    }
}

/// The count, and the strides of `a`, `b`, `extra` and `out`.
impl fmt::Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}*({})", self.count, self.strides.iter().join(","))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(place) => write!(f, "{place}"),
            Self::Constant(value) => write!(f, "{value:?}"),
            Self::Register(register) => f.write_str(register.name()),
            Self::Random | Self::Stream => f.write_str(&word(self)),
        }
    }
}

impl fmt::Display for SideEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Send { each_ends: true } => write!(f, "send each as a frame"),
            Self::Send { each_ends: false } => write!(f, "send"),
            Self::Remember { first } => write!(f, "remember from word {first}"),
        }
    }
}

impl fmt::Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.stores { "store" } else { "load" })?;
        match self.cargo {
            Cargo::Tensor { tensor, .. } if self.stores => write!(f, " t{tensor}"),
            Cargo::Tensor { tensor, saved, ahead } => {
                write!(f, " t{tensor} with {} part's t{saved}", if ahead { "the next" } else { "this" })
            }
            Cargo::Entries { tensor, .. } if self.stores => write!(f, " t{tensor} as the newest entry"),
            Cargo::Entries { tensor, slots } => {
                write!(f, " t{tensor} with {} entries for each of {} samples", slots.each, slots.samples)
            }
            Cargo::Records { parameter, field, first, count } => {
                write!(f, " field {field} of p{parameter}[{first}..{}]", first + count)
            }
        }
    }
}

impl Kernel {
    /// Given the text of its two operands.
    pub(crate) fn describe(self, a: &str, b: &str) -> String {
        match self {
            Self::Product => format!("{a} * {b}"),
            Self::Max { winners } => format!("max {b}, winners to t{winners}"),
            Self::Curve(table) => format!("curve {table} of {b}"),
            Self::Recall { first } => format!("recall from word {first}"),
            Self::Step { parameter, rate } => format!("step p{parameter} at {}", rate.name()),
            Self::Publish { parameter } => format!("publish p{parameter}"),
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let b = self.test.map_or(self.b.to_string(), |[low, high]| format!("({} in {low:?}..={high:?})", self.b));
        write!(f, "{} = {}", self.out, self.kernel.describe(&self.a.to_string(), &b))?;
        if self.gain != 0 {
            write!(f, " * 2^{}", self.gain)?;
        }
        match self.extra {
            Some(Extra::Add(place)) if self.kernel == Kernel::Product => write!(f, " + {place}")?,
            Some(Extra::Add(place)) => write!(f, " with {place}")?,
            Some(Extra::Gate(place)) => write!(f, " where {place} > 0")?,
            None => {}
        }
        if self.limits != [None; 2] {
            let [low, high] = self.limits.map(|limit| limit.map_or(String::new(), |limit| format!("{limit:?}")));
            write!(f, " clamp {low}..{high}")?;
        }
        write!(f, " over [{}]", self.loops.iter().filter(|each| each.count > 1).join(" "))?;
        self.side_effect.iter().try_for_each(|side_effect| write!(f, ", {side_effect}"))
    }
}

impl Program {
    /// The line of the word with this index, given the text of its operation.
    pub(crate) fn word_line(&self, index: usize, operation: Option<String>) -> String {
        let own: &Word = &self.words[index];
        let wait = (index == 0).then(|| "wait".to_owned());
        let event = own.event.map(|event| format!("event {}", word(event)));
        let jump = own
            .jump
            .map(|jump| format!("to w{} {} {}", jump.to, if jump.wanted { "if" } else { "unless" }, word(jump.flag)));
        let site = own.operation.iter().map(|operation| format!("  ; {:?}", self.sites[operation.site])).join("");
        let guard = own.if_last_part.map(|last| format!("{} the last part", if last { "only in" } else { "not in" }));
        let transfer = own.transfer.map(|transfer| transfer.to_string());
        format!("w{index}: {}{site}", [wait, transfer, operation, guard, event, jump].into_iter().flatten().join("; "))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "parts {}, replay {} entries of {} words",
            self.parts, self.replay.entries, self.replay.entry_words
        )?;
        for setting in &self.settings {
            let unit = setting.fraction.map_or(String::new(), |fraction| format!(" * 2^{}", -fraction));
            writeln!(f, "register {} = {:#x}{unit}", setting.register.name(), setting.reset)?;
        }
        for (id, tensor) in self.tensors.iter().enumerate() {
            let lasting = if tensor.lasting { ", lasting" } else { "" };
            let start = if tensor.start.is_empty() {
                String::new()
            } else {
                format!(" = {}", numbers(tensor.start.iter().copied()))
            };
            writeln!(
                f,
                "t{id}: {} words of {} bits * 2^{}{lasting}{start}",
                tensor.extent,
                tensor.codes().bits(),
                -tensor.fraction
            )?;
        }
        for (id, parameter) in self.parameters.iter().enumerate() {
            let target = parameter.target.map_or(String::new(), |target| format!(", target t{target}"));
            let start = format!("{} * 2^{}", numbers(parameter.start.iter().copied()), -parameter.fraction);
            writeln!(
                f,
                "p{id}: {:?} in t{}{target} = {start}  ; {:?}",
                parameter.shape, parameter.tensor, parameter.name
            )?;
        }
        let operations = self.words.iter().map(|own| own.operation.as_ref().map(Operation::to_string));
        operations.enumerate().try_for_each(|(index, operation)| writeln!(f, "{}", self.word_line(index, operation)))
    }
}
