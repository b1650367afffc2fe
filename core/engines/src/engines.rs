//! The engines that a job may go to: a card and a door for each.

use super::cards::{Cards, Environments, RecordedCard};
use super::program::{JobSettings, ProgramEngine};
use super::{AsyncDoor, Call, Door, Report};
use crate::commands::Iteration;
use futures_lite::future::or;
use futures_util::FutureExt;
use recoup_host::Failure;
use recoup_ledger::{Checkpoint, Error, Log};
use recoup_projector::{Card, Category, Engine, Interruption};
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

/// Engines by name. The default has none.
#[derive(Clone, Default)]
pub struct Engines {
    pub(super) cards: BTreeMap<Engine, Card>,
    pub(super) doors: BTreeMap<Engine, AnyDoor>,
    /// Those that can give no cost, each with what is wrong and what to do about it.
    pub(super) unpriced: BTreeMap<Engine, (String, String)>,
}

/// A door of any kind.
#[derive(Clone)]
pub(super) enum AnyDoor {
    Program(ProgramEngine),
    Blocking(Arc<dyn Door>),
    Async(Arc<dyn AsyncDoor>),
}

impl Engines {
    /// The engines of a cards file.
    pub fn read(file: impl AsRef<Path>) -> Result<Self, Error> {
        Self::of(&Cards::read(file.as_ref())?)
    }

    /// The engines of these cards, with each `env` as their file has it now.
    pub fn of(cards: &Cards) -> Result<Self, Error> {
        Ok(Self::with_environments(cards, cards.environments()?))
    }

    fn with_environments(cards: &Cards, mut environments: Environments) -> Self {
        let mut engines = Self::default();
        for (name, recorded @ RecordedCard { card, door, has_env, stall, price }) in &cards.engines {
            engines.unpriced.extend(recorded.lacks_a_price(name).map(|advice| (name.clone(), advice)));
            let env = environments.remove(name).filter(|_| *has_env).unwrap_or_default();
            let program = ProgramEngine { door: door.clone(), env, stall: *stall, price: *price };
            engines.cards.insert(name.clone(), card.clone());
            engines.doors.insert(name.clone(), AnyDoor::Program(program));
        }
        engines
    }

    /// `codex`, `claude`, `gemini` and `opencode`, on cards that claim no safety fact and name no fallback.
    pub fn built_in() -> Self {
        Self::with_environments(&Cards::built_in(), Environments::new())
    }

    /// Adds an engine whose door blocks: a closure, or a type.
    pub fn door(self, name: &str, card: Card, door: impl Door) -> Result<Self, Error> {
        self.with(name, card, AnyDoor::Blocking(Arc::new(door)))
    }

    /// Adds an engine whose door awaits.
    pub fn async_door(self, name: &str, card: Card, door: impl AsyncDoor) -> Result<Self, Error> {
        self.with(name, card, AnyDoor::Async(Arc::new(door)))
    }

    fn with(mut self, name: &str, card: Card, door: AnyDoor) -> Result<Self, Error> {
        let name: Engine = name.parse()?;
        if card.timeout.0 == 0 {
            return Err(Error::Invalid(format!("the timeout of {name} must be longer than zero")));
        }
        self.unpriced.remove(&name);
        self.cards.insert(name.clone(), card);
        self.doors.insert(name, door);
        Ok(self)
    }

    pub(super) fn runs_a_program(&self, engine: &Engine) -> bool {
        matches!(self.doors.get(engine), Some(AnyDoor::Program(..)))
    }

    /// Counts the `env` of every card among a run's secrets, in this process.
    pub async fn hide_from(&self, run: &Checkpoint) {
        let mut variables = Vec::new();
        for door in self.doors.values() {
            if let AnyDoor::Program(program) = door {
                variables.extend_from_slice(&program.env);
            }
        }
        run.journal().hide(variables).await;
    }

    /// Runs one engine, and says if it was told to stop before its result came. A program is given the
    /// `iteration`'s files.
    pub(super) async fn open(
        &self,
        call: &Call,
        settings: JobSettings,
        iteration: Option<&Iteration>,
        log: &mut Log,
    ) -> (Report, Option<Interruption>) {
        let opening = match (self.doors.get(&call.engine), iteration) {
            (Some(AnyDoor::Program(program)), Some(iteration)) => {
                return program.open(call, settings, call.context.secrets(), iteration, log).await;
            }
            (Some(AnyDoor::Blocking(door)), _) => {
                let door = door.clone();
                let call = call.clone();
                blocking::unblock(move || call.context.inside().call(|| door.open(&call))).boxed()
            }
            (Some(AnyDoor::Async(door)), _) => {
                let stopped = call.context.interrupted().map(|_| Report::new(Category::Died, ""));
                or(call.context.inside().run(async { door.open(call.clone()).await }), stopped).boxed()
            }
            _ => {
                return (
                    Report::new(Category::DoorSick, "this process has no door for it").committed(false),
                    None,
                );
            }
        };
        let died = |panic: Box<_>| Report::new(Category::Died, &Failure::from_panic(&*panic).facts().message);
        let report = AssertUnwindSafe(opening).catch_unwind().await.unwrap_or_else(died);
        (report, call.context.late())
    }
}
