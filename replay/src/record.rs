//! The reroute record: one line for each attempt of a job, with the facts that its decision read.

use crate::export::{ReadError, lines, malformed};
use crate::{Difference, History};
use recoup_projector::reroute::{Barred, Choice, Dispatch, Facts, Paid, Route, Routing, reroute};
use recoup_projector::{Category, Chain, Cost, Engine, Link, RULES, Reason, RunId, StepPath, Time, format};
use recoup_projector::{Event, Interruption};
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, Write};

/// Format 1 had no fact for a lost attempt, and stored these words as its reason.
const LOST_IN_FORMAT_1: &str = "its driver died or was interrupted";

/// A job's attempts, in order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record(Vec<Entry>);

/// One attempt, and the decision on its ending.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// The job, or the run that it is a step of.
    pub job: RunId,
    /// Its step.
    pub step: StepPath,
    /// The attempt, from 1.
    pub attempt: u32,
    /// When it started.
    pub at: Time,
    /// Who had it.
    pub engine: Engine,
    /// The engine whose failure sent the job here.
    pub rerouted_from: Option<Engine>,
    /// How it ended.
    pub ending: Category,
    /// What its door said. No decision reads it.
    pub reason: String,
    /// What stopped it from outside, if anything did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    interrupted: Option<Interruption>,
    /// Its verifier's last critique, if that refused every draft.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    not_accepted: Option<String>,
    /// What it cost, if its door said.
    pub cost: Option<Cost>,
    /// The tokens that it used, if its door said.
    pub tokens: Option<u64>,
    /// The tool calls that its engine was denied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<String>,
    /// When its engine is back, if it was exhausted and its door said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returns: Option<Time>,
    /// The engines that their pools barred when this one was picked.
    #[serde(default, skip_serializing_if = "is_unbarred")]
    barred_at_pick: Barred,
    /// What was decided.
    pub decision: Routing,
    /// All that the decision read.
    #[serde(serialize_with = "without_empty_bars")]
    pub facts: Facts,
    format: u16,
    rules: u16,
}

fn is_unbarred(barred: &Barred) -> bool {
    *barred == Barred::default()
}

/// Format 1 knew no pools, and an old record is written as it was then.
fn without_empty_bars<S: serde::Serializer>(facts: &Facts, serializer: S) -> Result<S::Ok, S::Error> {
    let Facts { terms, irreversible, max_attempts, history, paid, barred } = facts.clone();
    if !is_unbarred(&barred) {
        return facts.serialize(serializer);
    }
    format::v1::Facts { terms, irreversible, max_attempts, history, paid }.serialize(serializer)
}

impl Record {
    /// The attempts of a chain that have ended. `None` if none has.
    pub fn of(job: &RunId, step: &StepPath, chain: &Chain) -> Option<Self> {
        let entry = |(place, link): (usize, &Link)| {
            let Route { facts, routing } = chain.after(place)?.clone();
            Some(Entry {
                job: job.clone(),
                step: step.clone(),
                attempt: place as u32 + 1,
                at: link.started,
                engine: link.engine.clone(),
                rerouted_from: chain.rerouted_from(place).cloned(),
                ending: link.dispatch.as_ref()?.ending,
                reason: link.reason.to_string(),
                not_accepted: match &link.reason {
                    Reason::NotAccepted(critique) => Some(critique.clone()),
                    _ => None,
                },
                interrupted: match link.reason {
                    Reason::Interrupted(why) => Some(why),
                    _ => None,
                },
                cost: link.cost,
                tokens: link.tokens,
                denials: link.denials.clone(),
                returns: link.returns,
                barred_at_pick: chain.before(place).map(|pick| pick.facts.barred.clone()).unwrap_or_default(),
                decision: routing,
                facts,
                format: format::VERSION,
                rules: RULES,
            })
        };
        Some(Self(chain.links.iter().enumerate().map_while(entry).collect())).filter(|it| !it.0.is_empty())
    }

    /// Gives each line the versions of the commit in which its attempt ended, so that an old record is
    /// written as it was then.
    pub fn as_decided_in(mut self, history: &History) -> Self {
        let job = self.0[0].step.clone();
        let ends = |event: &Event| matches!(event, Event::Dispatched { step, .. } if *step == job);
        let endings = history.commits.iter().filter(|commit| commit.events.iter().any(ends));
        for (entry, commit) in self.0.iter_mut().zip(endings) {
            entry.format = if commit.in_format_1().is_some() { 1 } else { format::VERSION };
            entry.rules = commit.rules;
        }
        self
    }

    /// Its attempts. There is at least one.
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// Writes it as JSON Lines.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        self.0.iter().try_for_each(|entry| writeln!(out, "{}", serde_json::to_string(entry)?))
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(input: impl BufRead) -> Result<Self, ReadError> {
        let mut entries = Vec::new();
        for line in lines(input) {
            let (line, text) = line?;
            crate::export::check_version(line, &text)?;
            entries.push(serde_json::from_str(&text).map_err(|error| malformed(line, &error))?);
        }
        let empty = ReadError::Malformed { line: 1, why: "the file holds no attempt".into() };
        if entries.is_empty() { Err(empty) } else { Ok(Self(entries)) }
    }

    /// Decides everything again, and compares. Gives the job's chain.
    pub fn replay(&self) -> Result<Chain, Difference> {
        let mut chain = Chain::default();
        let mut history = Vec::new();
        for (seq, entry) in (1..).zip(&self.0) {
            let dispatch = entry.dispatch_after(&history).filter(|_| entry.is_of_the_job(&self.0[0]));
            let dispatch = dispatch.ok_or(Difference::BrokenRecord { line: seq })?;
            let barred = entry.barred_at_pick.clone();
            let before =
                Facts { history: history.clone(), paid: dispatch.paid, barred, ..entry.facts.clone() };
            let went = Choice::Next { engine: entry.engine.clone(), within: dispatch.had };
            let picked = reroute(&before);
            let pick = Routing { choice: went, passed_over: picked.passed_over.clone() };
            chain.routes.push(agreed(seq, before, pick, picked)?);
            chain.routes.push(agreed(
                seq,
                entry.facts.clone(),
                entry.decision.clone(),
                reroute(&entry.facts),
            )?);
            chain.links.push(entry.link(dispatch));
            history.push(dispatch.clone());
        }
        match chain.routes.last().map(|route| &route.routing.choice) {
            Some(Choice::Next { .. }) => Err(Difference::Unfinished { after: history.len() as u64 }),
            _ => Ok(chain),
        }
    }
}

fn agreed(seq: u64, facts: Facts, recorded: Routing, decided: Routing) -> Result<Route, Difference> {
    let route = |routing| Route { facts: facts.clone(), routing };
    if recorded == decided {
        return Ok(route(decided));
    }
    let rule = crate::Rule::of_choice(&decided.choice);
    let [recorded, decided] = [recorded, decided].map(|routing| format!("    {}", tell(&route(routing))));
    Err(Difference::NotByTheRules { seq, recorded, decided, rule })
}

pub(crate) fn tell(route: &Route) -> String {
    match &route.routing.choice {
        Choice::Next { within, .. } => format!("{route}, within {within}"),
        Choice::Stop(_) => route.to_string(),
    }
}

impl Entry {
    /// Why it ended as it did, as a fact where the record has one.
    pub(crate) fn why(&self) -> Reason {
        if let Some(critique) = &self.not_accepted {
            return Reason::NotAccepted(critique.clone());
        }
        match self.interrupted {
            Some(why) => Reason::Interrupted(why),
            None if self.format == 1 && self.reason == LOST_IN_FORMAT_1 => {
                Reason::Interrupted(Interruption::Stopped)
            }
            None => Reason::Said(self.reason.clone()),
        }
    }

    /// A job of its own keeps its first terms. A step's may be reloaded.
    fn is_of_the_job(&self, first: &Self) -> bool {
        let [own, then] = [&self.facts, &first.facts].map(|it| (&it.terms, it.irreversible, it.max_attempts));
        (&self.job, &self.step) == (&first.job, &first.step) && (own == then || !first.facts.terms.standalone)
    }

    /// Its own attempt, if its facts are the earlier lines' attempts and that one.
    fn dispatch_after(&self, earlier: &[Dispatch]) -> Option<&Dispatch> {
        let (own, before) = self.facts.history.split_last()?;
        let from = earlier.last().filter(|_| own.paid == Paid::Budget).map(|last| &last.engine);
        let follows = before == earlier && self.attempt as usize == earlier.len() + 1;
        let same =
            (&own.engine, own.ending, from) == (&self.engine, self.ending, self.rerouted_from.as_ref());
        // A job of its own has no gate and no generation, so only its budgets pay.
        let is_own = matches!(own.paid, Paid::Budget | Paid::Wait(_));
        let paid = self.facts.paid == Paid::Budget && (is_own || !self.facts.terms.standalone);
        (follows && same && paid).then_some(own)
    }

    fn link(&self, dispatch: &Dispatch) -> Link {
        Link {
            engine: self.engine.clone(),
            paid: dispatch.paid,
            started: self.at,
            within: dispatch.had,
            survey: None,
            held: None,
            dispatch: Some(dispatch.clone()),
            returns: self.returns,
            reason: self.why(),
            cost: self.cost,
            tokens: self.tokens,
            denials: self.denials.clone(),
        }
    }
}
