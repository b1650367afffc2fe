//! Reading TOML tables so that every mistake points at its line.

use super::{Diagnostic, Source, parse_span, suggestion};
use crate::Program;
use recoup_projector::{BadName, Cost, Label, Span};
use std::{ops::Range, str::FromStr};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// A key that a table may have.
pub struct Key {
    /// The key as it is written.
    pub name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) about: &'static str,
}

/// What a key's value looks like.
#[derive(Clone, Copy)]
pub enum Shape {
    /// A string.
    Text,
    /// A string, or a list of them.
    Texts,
    /// `true` or `false`.
    Flag,
    /// A whole number.
    Count {
        /// The smallest that is allowed.
        least: u32,
    },
    /// An amount of money, or of any other cost.
    Amount,
    /// A string, a number, `true` or `false`.
    Scalar,
    /// Any number.
    Number,
    /// A duration such as `"90s"`.
    Duration,
    /// A duration, or a list of them.
    Durations,
    /// A line for the shell, or a list of a program and its arguments.
    Program,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Names and values for an environment.
    Variables,
    /// Tables under names of the user's choosing.
    Named(&'static [Key]),
    /// A table with these keys.
    Table(&'static [Key]),
    /// A list of tables with these keys.
    Tables(&'static [Key]),
}

/// A key. `about` describes it in the file's JSON Schema.
pub const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about }
}

type Read<T> = Result<T, Diagnostic>;

/// Parses TOML, and keeps each value's position for errors.
pub fn parse(source: &Source) -> Read<Spanned<DeValue<'_>>> {
    match DeTable::parse(&source.text) {
        Ok(table) => Ok(Spanned::new(0..0, DeValue::Table(table.into_inner()))),
        Err(error) => {
            let at = error.span().unwrap_or_default();
            // Text copied from a web page has spaces that look right, even with a caret under them.
            let help = match source.text.get(at.start..).and_then(|rest| rest.chars().next()) {
                Some(c) if c.is_whitespace() && !c.is_ascii() => {
                    format!("this is U+{:04X}; type a plain space in its place", u32::from(c))
                }
                _ => "the file must be valid TOML".into(),
            };
            Err(source.error(at, error.message(), &help))
        }
    }
}

/// A value, and where it stands.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    source: &'a Source,
    name: &'a str,
    shape: Shape,
    value: &'a Spanned<DeValue<'a>>,
}

/// A table whose keys are all known.
pub struct Fields<'a> {
    whole: Field<'a>,
    table: &'a DeTable<'a>,
    keys: &'static [Key],
}

impl<'a> Fields<'a> {
    /// The top table of a parsed file, which may have only these keys.
    pub fn of_file(source: &'a Source, value: &'a Spanned<DeValue<'a>>, keys: &'static [Key]) -> Read<Self> {
        Field { source, name: "the file", shape: Shape::Table(keys), value }.fields()
    }

    /// A key's value, if it is there.
    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        let key = self.keys.iter().find(|key| key.name == name)?;
        Some(Field { name: key.name, shape: key.shape, value: self.table.get(name)?, ..self.whole })
    }

    /// Reads a key's value if it is there.
    pub fn read<T>(&self, name: &str, read: impl FnOnce(Field<'a>) -> Read<T>) -> Read<Option<T>> {
        self.get(name).map(read).transpose()
    }

    /// Reads each value of a key that holds one or a list.
    pub fn read_each<T>(&self, name: &str, read: impl FnMut(Field<'a>) -> Read<T>) -> Read<Vec<T>> {
        self.get(name).iter().flat_map(Field::each).map(read).collect()
    }

    /// An error that points at the table.
    pub fn error(&self, message: &str, help: &str) -> Diagnostic {
        self.whole.error(message, help)
    }
}

impl<'a> Field<'a> {
    /// Its key.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Where it is in the file, in bytes.
    pub fn span(&self) -> Range<usize> {
        self.value.span()
    }

    /// An error that points at the value.
    pub fn error(&self, message: &str, help: &str) -> Diagnostic {
        self.source.error(self.span(), message, help)
    }

    fn wrong(&self, wanted: &str, example: &str) -> Diagnostic {
        self.error(
            &format!("`{}` must be {wanted}", self.name),
            &format!("write it like {} = {example}", self.name),
        )
    }

    /// The elements of a list, or else the one value.
    pub fn each(&self) -> Vec<Self> {
        match self.value.get_ref() {
            DeValue::Array(values) => values.iter().map(|value| Self { value, ..*self }).collect(),
            _ => vec![*self],
        }
    }

    /// Reads a table, which may have only the keys of its shape.
    pub fn fields(self) -> Read<Fields<'a>> {
        let (DeValue::Table(table), Shape::Table(keys) | Shape::Tables(keys) | Shape::Named(keys)) =
            (self.value.get_ref(), self.shape)
        else {
            let header = if matches!(self.shape, Shape::Tables(_)) {
                format!("[[{}]]", self.name)
            } else {
                format!("[{}]", self.name)
            };
            return Err(
                self.error(&format!("`{}` must be a table", self.name), &format!("start it with {header}"))
            );
        };
        let unknown = table.keys().filter(|name| keys.iter().all(|key| key.name != name.get_ref()));
        if let Some(name) = unknown.min_by_key(|name| name.span().start) {
            let help = suggestion(name.get_ref(), keys.iter().map(|key| key.name));
            return Err(self.source.error(name.span(), &format!("unknown key `{}`", name.get_ref()), &help));
        }
        Ok(Fields { whole: self, table, keys })
    }

    /// The values of a table, each under its own name.
    pub fn entries(self) -> Read<Vec<Self>> {
        let DeValue::Table(table) = self.value.get_ref() else {
            return Err(self.wrong("a table", "{ NAME = … }"));
        };
        Ok(table.iter().map(|(name, value)| Self { name: name.get_ref(), value, ..self }).collect())
    }

    /// The errors here show no line, since its values may be secrets.
    pub fn variables(self) -> Read<Vec<(String, String)>> {
        let variable = |entry: Self| match entry.argument() {
            Ok(value) if !entry.name.is_empty() && !entry.name.contains(['=', '\0']) => {
                Ok((entry.name.into(), value))
            }
            _ => Err(self.source.bare_error(
                entry.span(),
                &format!("the variable `{}` must have a plain name, and text in quotes", entry.name),
            )),
        };
        self.entries()?.into_iter().map(variable).collect()
    }

    /// Reads one of the words that its shape lists.
    pub fn choice(self) -> Read<String> {
        match (self.text()?, self.shape) {
            (word, Shape::Choice(known)) if !known.contains(&word.as_str()) => Err(self.error(
                &format!("there is no {} `{word}`", self.name),
                &suggestion(&word, known.iter().copied()),
            )),
            (word, _) => Ok(word),
        }
    }

    /// The name of an engine or a fact.
    pub fn named<T: FromStr<Err = BadName>>(self) -> Read<T> {
        self.text()?.parse().map_err(|error: BadName| self.error(&error.to_string(), ""))
    }

    /// Reads a string that is not blank.
    pub fn text(self) -> Read<String> {
        match self.value.get_ref() {
            DeValue::String(text) if text.trim().is_empty() => {
                Err(self.error(&format!("`{}` is empty", self.name), ""))
            }
            DeValue::String(text) => Ok(text.to_string()),
            _ => Err(self.wrong("text", "\"…\"")),
        }
    }

    /// The name of a step, an engine or the like.
    pub fn word(self) -> Read<String> {
        self.named().map(|name: Label| name.to_string())
    }

    /// Reads `true` or `false`.
    pub fn flag(self) -> Read<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.wrong("true or false", "true"))
    }

    /// Reads a whole number, no smaller than its shape allows.
    pub fn count(self) -> Read<u32> {
        let least = if let Shape::Count { least } = self.shape { least } else { 0 };
        let count =
            self.value.get_ref().as_integer().and_then(|n| u32::from_str_radix(n.as_str(), n.radix()).ok());
        count
            .filter(|count| *count >= least)
            .ok_or_else(|| self.wrong(&format!("a whole number from {least} to 4 billion"), "3"))
    }

    /// Reads an amount of cost.
    pub fn amount(self) -> Read<Cost> {
        let digits = match self.value.get_ref() {
            DeValue::Integer(number) if number.radix() == 10 => number.as_str(),
            DeValue::Float(number) => number.as_str(),
            _ => "",
        };
        let amount = digits.parse().ok().and_then(|amount| super::cost(amount).ok());
        amount.ok_or_else(|| self.wrong("a number from 0 to 18 billion", "5.00"))
    }

    /// Reads any number.
    pub fn number(self) -> Read<f64> {
        let is_text = self.value.get_ref().is_str();
        let number = self.scalar().ok().filter(|_| !is_text).and_then(|digits| digits.parse::<f64>().ok());
        number.filter(|number| number.is_finite()).ok_or_else(|| self.wrong("a number", "10"))
    }

    /// Reads a string, a number, `true` or `false`, as a person would type it.
    pub fn scalar(self) -> Read<String> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(number) if number.radix() == 10 => Ok(number.as_str().to_owned()),
            DeValue::Float(number) => Ok(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            _ => Err(self.wrong("text, a number, true or false", "10")),
        }
    }

    /// Reads a duration such as `"90s"`.
    pub fn duration(self) -> Read<Span> {
        let text = self.value.get_ref().as_str().unwrap_or(&self.source.text[self.span()]);
        parse_span(text).map_err(|help| self.error(&format!("`{}` has a bad duration", self.name), &help))
    }

    /// A duration that something must fit in.
    pub fn time_limit(self) -> Read<Span> {
        Some(self.duration()?)
            .filter(|span| span.0 > 0)
            .ok_or_else(|| self.wrong("longer than zero", "\"5m\""))
    }

    /// Words that go to a program unchanged, so they may be empty.
    pub fn argument(self) -> Read<String> {
        let text = self.value.get_ref().as_str().filter(|text| !text.contains('\0'));
        text.map(str::to_owned).ok_or_else(|| self.wrong("text with no NUL in it", "\"…\""))
    }

    /// Reads a line for the shell, or a program and its arguments.
    pub fn program(self) -> Read<Program> {
        match self.value.get_ref() {
            DeValue::String(_) => self.text().and(self.argument()).map(Program::Shell),
            DeValue::Array(words) if !words.is_empty() => {
                self.each().into_iter().map(Self::argument).collect::<Read<_>>().map(Program::Arguments)
            }
            _ => Err(self.wrong("a shell line or a list of arguments", "\"./build.sh\"")),
        }
    }
}
