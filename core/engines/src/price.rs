//! What an engine's tokens cost.

use recoup_common::text::Diagnostic;
use recoup_common::text::fields::Shape::Amount;
use recoup_common::text::fields::{Field, Key, key};
use recoup_projector::{Cost, Engine};
use serde::{Deserialize, Serialize};

/// The built-in doors whose programs report tokens, and no cost.
const UNPRICED: [&str; 2] = ["codex", "gemini"];

/// The keys of a card's `price`.
pub const KEYS: &[Key] = &[
    key("input", Amount, "The price of a million input tokens that were not cached."),
    key("cached", Amount, "The price of a million cached input tokens. The default is that of `input`."),
    key("output", Amount, "The price of a million output tokens."),
];

/// The price of a million tokens of each kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    input: Cost,
    cached: Cost,
    output: Cost,
}

/// The tokens of each kind that an engine used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tokens {
    /// Those of its input that were not cached.
    pub input: u64,
    /// Those that were.
    pub cached: u64,
    /// Those of its output.
    pub output: u64,
}

impl Price {
    pub(crate) fn read(field: Field<'_>) -> Result<Self, Diagnostic> {
        let fields = field.fields()?;
        let required = |name| {
            let lacking =
                || field.error(&format!("this price has no `{name}`"), "give both `input` and `output`");
            fields.read(name, Field::amount)?.ok_or_else(lacking)
        };
        let input = required("input")?;
        Ok(Self {
            input,
            cached: fields.read("cached", Field::amount)?.unwrap_or(input),
            output: required("output")?,
        })
    }

    pub(crate) fn of(self, tokens: Tokens) -> Cost {
        let parts = [(self.input, tokens.input), (self.cached, tokens.cached), (self.output, tokens.output)];
        let sum = parts
            .map(|(price, tokens)| u128::from(price.0) * u128::from(tokens))
            .into_iter()
            .fold(0, u128::saturating_add);
        Cost(sum.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

/// What is wrong with using this built-in door under a cost limit with no price, and what to do about it.
pub fn lacking(engine: &Engine, door: &str) -> Option<(String, String)> {
    UNPRICED.contains(&door).then(|| {
        let line = "price = { input = 1.25, cached = 0.125, output = 10 }";
        (
            format!("the engine {engine} reports no cost, so no cost limit could hold it"),
            format!("in engines.toml, under [engine.{engine}] with door = \"{door}\", add what a million tokens cost: {line}"),
        )
    })
}
