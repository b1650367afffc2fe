//! The cards file.

use super::dialects::BUILT_IN;

use super::price::{self, Price};
use super::program::ProgramDoor;
use recoup_common::text::fields::Shape::*;
use recoup_common::text::fields::{Field, Fields, Key, key};
use recoup_common::text::{Diagnostic, Source, fields, suggestion};
use recoup_ledger::Error;
use recoup_projector::{Card, Engine, Span};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The keys of a cards file.
pub const FILE: &[Key] = &[key(
    "engine",
    Named(CARD),
    "Each engine has a card under its name, which says how to run it and what is known of it.",
)];

const CARD: &[Key] = &[
    key("door", Choice(&BUILT_IN), "The built-in door that runs this engine and reports how it ended."),
    key(
        "run",
        Program,
        "A command that runs this engine, in place of a built-in door. It reads the brief on standard input.",
    ),
    key("args", Texts, "Further arguments to pass to the program that a built-in door runs."),
    key(
        "env",
        Variables,
        "The environment variables to set for the engine. Their values are never recorded.",
    ),
    key("timeout", Duration, "The time limit for one attempt on this engine. The default is 10m."),
    key(
        "stall",
        Duration,
        "If the engine gives no sign of life for this long, it is stopped and counts as `died`.",
    ),
    key(
        "price",
        Table(price::KEYS),
        "What a million tokens cost. A built-in door's cost is then worked out from the tokens that it reports.",
    ),
    key(
        "context",
        Count { least: 1 },
        "The size of the engine's context, in any unit that all cards share. After a timeout, a job never goes to a smaller one.",
    ),
    key(
        "fallback",
        Texts,
        "The engines to try, in order, after this one fails, unless the job lists its own.",
    ),
    key(
        "guarantees",
        Texts,
        "The safety properties that this engine guarantees. It gets a job only if these include all that the job lists under `require`.",
    ),
    key(
        "lacks",
        Texts,
        "The capabilities that this engine lacks. It never gets a job that lists one of them under `need`.",
    ),
    key(
        "fences",
        Texts,
        "The topics that this engine is known to refuse. If it refuses a job that `touches` one, the job may go to an engine that `clears` it.",
    ),
    key(
        "clears",
        Texts,
        "The topics that this engine is known to accept, although others may list them under `fences`.",
    ),
];

/// Cards as a run records them: without the values of their `env`, which stay in the file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cards {
    /// `None` for the built-in cards.
    pub file: Option<PathBuf>,
    /// Each engine's card, by its name.
    pub engines: BTreeMap<Engine, RecordedCard>,
}

/// One engine's card, with its door.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedCard {
    /// The part that the rules read.
    pub card: Card,
    /// How the engine is run.
    pub door: ProgramDoor,
    pub(crate) has_env: bool,
    /// How long it may give no sign of life.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stall: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) price: Option<Price>,
}

impl RecordedCard {
    /// Why no cost limit could hold this engine, and what to do about it. `None` if it can give a cost.
    pub fn lacks_a_price(&self, engine: &Engine) -> Option<(String, String)> {
        let ProgramDoor::BuiltIn { name, .. } = &self.door else { return None };
        price::lacking(engine, name).filter(|_| self.price.is_none())
    }
}

pub(crate) type Environments = BTreeMap<Engine, Vec<(String, String)>>;

impl Cards {
    /// A default card for each built-in door.
    pub fn built_in() -> Self {
        let entry = |name: &str| {
            let door = ProgramDoor::BuiltIn { name: name.into(), args: Vec::new() };
            Some((
                name.parse().ok()?,
                RecordedCard { card: Card::default(), door, has_env: false, stall: None, price: None },
            ))
        };
        Self { file: None, engines: BUILT_IN.into_iter().filter_map(entry).collect() }
    }

    /// `engines.toml` in this folder, or else the built-in cards.
    pub fn of_folder(folder: &Path) -> Result<Self, Error> {
        let file = folder.join("engines.toml");
        if file.symlink_metadata().is_ok() { Self::read(&file) } else { Ok(Self::built_in()) }
    }

    /// Reads and checks a cards file.
    pub fn read(file: &Path) -> Result<Self, Error> {
        read(file).map(|(cards, _)| cards)
    }

    /// Each `env` as the file has it now.
    pub(crate) fn environments(&self) -> Result<Environments, Error> {
        let mut wanting =
            self.engines.iter().filter(|(_, entry)| entry.has_env).map(|(name, _)| name).peekable();
        let Some(file) = self.file.as_ref().filter(|_| wanting.peek().is_some()) else {
            return Ok(Environments::new());
        };
        let (_, env) = read(file)?;
        match wanting.find(|name| !env.contains_key(name)) {
            Some(name) => Err(Error::Invalid(format!(
                "{} no longer has the card of {name}, whose `env` is kept only there; put it back, or use --reload",
                file.display()
            ))),
            None => Ok(env),
        }
    }
}

/// Help for an engine that has no card.
pub fn lacking<'a>(engine: &Engine, known: impl Iterator<Item = &'a Engine>) -> String {
    match engine.as_str() {
        name if BUILT_IN.contains(&name) => format!("give it one: [engine.{name}] with door = \"{name}\""),
        name => suggestion(name, known.map(Engine::as_str)),
    }
}

fn read(file: &Path) -> Result<(Cards, Environments), Error> {
    let source = Source { private: true, ..Source::read(file).map_err(Error::Invalid)? };
    let value = fields::parse(&source)?;
    let top = Fields::of_file(&source, &value, FILE)?;
    let file = Some(std::path::absolute(file).map_err(|error| Error::Invalid(error.to_string()))?);
    let mut cards = Cards { file, engines: BTreeMap::new() };
    let mut environments = Environments::new();
    for field in top.read("engine", Field::entries)?.unwrap_or_default() {
        let name: Engine = field.name().parse().map_err(|error| field.error(&format!("{error}"), ""))?;
        let fields = field.fields()?;
        let env = fields.read("env", Field::variables)?.unwrap_or_default();
        let stall = fields.read("stall", Field::time_limit)?;
        if let Some(price) = fields.get("price").filter(|_| fields.get("run").is_some()) {
            return Err(price
                .error("`price` is for a built-in door", "have the command report its `cost`")
                .into());
        }
        let price = fields.read("price", Price::read)?;
        let entry = RecordedCard {
            card: card(&fields)?,
            door: door(&fields)?,
            has_env: !env.is_empty(),
            stall,
            price,
        };
        cards.engines.insert(name.clone(), entry);
        environments.insert(name, env);
    }
    if cards.engines.is_empty() {
        return Err(top.error("there is no card", "add an [engine.NAME] with a `door` or a `run`").into());
    }
    Ok((cards, environments))
}

fn card(fields: &Fields<'_>) -> Result<Card, Diagnostic> {
    Ok(Card {
        timeout: fields.read("timeout", Field::time_limit)?.unwrap_or(Card::default().timeout),
        context: fields.read("context", Field::count)?,
        fallback: fields.read_each("fallback", Field::named)?,
        guarantees: fields.read_each("guarantees", Field::named)?,
        lacks: fields.read_each("lacks", Field::named)?,
        fences: fields.read_each("fences", Field::named)?,
        clears: fields.read_each("clears", Field::named)?,
    })
}

fn door(fields: &Fields<'_>) -> Result<ProgramDoor, Diagnostic> {
    match (fields.get("door"), fields.get("run"), fields.get("args")) {
        (Some(door), None, _) => Ok(ProgramDoor::BuiltIn {
            name: door.choice()?,
            args: fields.read_each("args", Field::argument)?,
        }),
        (None, Some(run), None) => run.program().map(ProgramDoor::Run),
        (None, Some(_), Some(args)) => Err(args.error("`args` is for a built-in door", "put them in `run`")),
        (Some(_), Some(run), _) => Err(run.error("this card has both `door` and `run`", "keep one")),
        (None, None, _) => {
            Err(fields.error("this card has no door", "add door = \"codex\", or run = \"a command\""))
        }
    }
}
