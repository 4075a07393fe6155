//! Reading a subcommand's arguments, with errors that say what was expected.
//!
//! Values are taken as people type them: in any letter case, and with stray spaces.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Display;
use core::iter::Copied;
use core::ops::RangeInclusive;
use core::slice::Iter;
use core::str::FromStr;
use core::time::Duration;

use getargs::{Arg, Options};

use crate::error::{Error, Result};
use crate::log::Escaped;

/// The arguments that are left.
pub struct Arguments<'a> {
    command: &'static str,
    options: Options<&'a [u8], Copied<Iter<'a, &'a [u8]>>>,
    /// The last one taken, as messages should name it.
    current: String,
}

/// One argument.
pub enum Word<'a> {
    /// `--name`, without the dashes.
    Option(&'a str),
    Positional(&'a [u8]),
}

/// An argument's text, and what it is meant to be.
pub struct Value<'a> {
    name: String,
    pub bytes: &'a [u8],
}

impl<'a> Arguments<'a> {
    pub fn new(command: &'static str, words: &'a [&'a [u8]]) -> Self {
        Self { command, options: Options::new(words.iter().copied()), current: String::new() }
    }

    pub fn next(&mut self) -> Result<Option<Word<'a>>> {
        let Ok(argument) = self.options.next_arg() else {
            return Err(self.misuse(format_args!("{} takes no value", self.current)));
        };
        let (current, word) = match argument {
            None => return Ok(None),
            Some(Arg::Positional(text)) => (format!("{}", Escaped(text)), Word::Positional(text)),
            Some(Arg::Long(name)) => {
                (format!("--{}", Escaped(name)), Word::Option(str::from_utf8(name).unwrap_or("")))
            }
            // No option has a short form, so no command will know this one.
            Some(Arg::Short(letter)) => (format!("-{}", Escaped(&[letter])), Word::Option("")),
        };
        self.current = current;
        Ok(Some(word))
    }

    /// The value of the option that was just taken.
    pub fn value(&mut self) -> Result<Value<'a>> {
        match self.options.value() {
            Ok(bytes) => Ok(Value::new(&self.current, bytes)),
            Err(_) => Err(self.misuse(format_args!("{} needs a value", self.current))),
        }
    }

    /// The argument that was just taken has no place here.
    pub fn unexpected(&self) -> Error {
        let kind =
            if self.current.starts_with('-') { "unknown option" } else { "unexpected argument" };
        self.misuse(format_args!("{kind} '{}'", self.current))
    }

    /// Fails with the message of the first conflict that applies.
    pub fn refuse_any(&self, conflicts: &[(bool, &str)]) -> Result<()> {
        let conflict = conflicts.iter().find(|(applies, _)| *applies);
        conflict.map_or(Ok(()), |(_, what)| Err(self.misuse(what)))
    }

    /// A usage error that points to the command's help.
    pub fn misuse(&self, what: impl Display) -> Error {
        Error::usage(format_args!("{what}; see rawloop {} --help", self.command))
    }
}

impl<'a> Value<'a> {
    pub fn new(name: &str, bytes: &'a [u8]) -> Self {
        Self { name: name.into(), bytes }
    }

    /// Whatever `parse` makes of the trimmed text. `expected` completes "must be ...".
    pub fn parse<T>(
        &self,
        expected: impl Display,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        let parsed = str::from_utf8(self.bytes).ok().and_then(|text| parse(text.trim()));
        let name = &self.name;
        let text = Escaped(self.bytes);
        parsed.ok_or_else(|| Error::usage(format_args!("{name} must be {expected}, not '{text}'")))
    }

    pub fn number<T: FromStr + PartialOrd + Display>(&self, range: RangeInclusive<T>) -> Result<T> {
        let expected = format_args!("a whole number from {} to {}", range.start(), range.end());
        self.parse(expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// A number and a unit: `50us`, `500ms`, `1.5s`, `2m`, `1h`. Zero needs no unit.
    pub fn duration(&self) -> Result<Duration> {
        const UNITS: [(&str, f64); 7] = [
            ("us", 1e-6),
            ("µs", 1e-6),
            ("ms", 1e-3),
            ("s", 1.0),
            ("m", 60.0),
            ("min", 60.0),
            ("h", 3600.0),
        ];
        self.parse("a time with its unit, such as 50us, 500ms, 30s or 2m", |text| {
            if text == "0" {
                return Some(Duration::ZERO);
            }
            let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
            let number: f64 = number.trim().parse().ok()?;
            let (_, unit_seconds) =
                UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
            Duration::try_from_secs_f64(number * unit_seconds).ok()
        })
    }

    /// A number of bytes: `4096`, `64k`, `1.5 MB`, `2GiB`. Every unit is a power of 1024.
    pub fn size(&self) -> Result<u64> {
        self.parse("a size, such as 4096, 64k, 100M or 2GiB", |text| {
            let (number, unit) =
                text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
            let number = number.trim().parse().ok().filter(|number: &f64| *number >= 0.0)?;
            let shift = match &*unit.to_ascii_lowercase() {
                "" | "b" => 0,
                "k" | "kb" | "kib" => 10,
                "m" | "mb" | "mib" => 20,
                "g" | "gb" | "gib" => 30,
                _ => return None,
            };
            Some((number * f64::from(1 << shift)) as u64)
        })
    }

    /// A [`duration`](Self::duration), where zero means that there is no limit.
    pub fn time_limit(&self) -> Result<Option<Duration>> {
        Ok(Some(self.duration()?).filter(|limit| !limit.is_zero()))
    }

    /// One of a table's entries, by its name.
    pub fn choice<T: Copy>(&self, table: &[(&'static str, T)]) -> Result<T> {
        let names: Vec<_> = table.iter().map(|(name, _)| *name).collect();
        self.parse(format_args!("one of {}", names.join(", ")), |text| {
            table.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
        })
    }
}
