//! Deciding everything again, and comparing.

use crate::Rule;
use recoup_projector::{Command, Commit, Event, Refusal, RunId, State, advance_under, display};
use serde::Serialize;

/// A run's commits, in order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct History {
    /// The run.
    pub run: RunId,
    /// Its commits. The first has `seq` 1.
    pub commits: Vec<Commit>,
}

/// How a history fails replay.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Difference {
    /// A commit does not match its hash.
    #[error("the hash chain is broken at commit {seq}: it was altered, or commits were moved or removed")]
    BrokenChain {
        /// The first commit that does not match.
        seq: u64,
    },
    /// A commit was decided by older rules than the one before it.
    #[error(
        "commit {seq} names older rules than the one before it, and a run never goes back to older rules"
    )]
    OlderRules {
        /// That commit.
        seq: u64,
    },
    /// The end is missing.
    #[error("the file is cut short after commit {after}: its last lines are missing")]
    Cut {
        /// The last whole commit.
        after: u64,
    },
    /// A line of a reroute record disagrees with itself or with the lines before it.
    #[error("the record is broken at attempt {line}: it was altered, or lines were moved or removed")]
    BrokenRecord {
        /// The first attempt that does not follow.
        line: u64,
    },
    /// A reroute record's last decision names a next engine.
    #[error(
        "the record ends after attempt {after}, and its job does not: it is cut short, or the job still runs"
    )]
    Unfinished {
        /// The last attempt in it.
        after: u64,
    },
    /// The hashes are in order, but the rules decide otherwise.
    #[error(
        "the rules would not have produced commit {seq}\n  recorded:\n{recorded}\n  the rules decide:\n{decided}\n  the rule:\n    {rule}"
    )]
    NotByTheRules {
        /// The first commit that differs.
        seq: u64,
        /// Its events, as lines.
        recorded: String,
        /// What the rules decide on its command, as lines.
        decided: String,
        /// The rule that it breaks.
        rule: Rule,
    },
}

impl History {
    /// How many of its first commits are those of the runs that it is a successor of.
    pub fn inherited(&self) -> usize {
        self.commits.iter().rposition(|commit| matches!(commit.command, Command::Rerun(_))).unwrap_or(0)
    }

    /// Folds from nothing, decides every command again, and compares. Gives the final state.
    pub fn replay(&self) -> Result<State, Difference> {
        let mut state = State::new(self.run.clone());
        let mut rules = 1;
        let inherited = self.inherited() as u64;
        for (seq, commit) in (1..).zip(&self.commits) {
            if commit.rules < rules {
                return Err(Difference::OlderRules { seq });
            }
            rules = commit.rules;
            let decided = advance_under(rules, &mut state, &commit.command, commit.at);
            let agrees = decided.as_ref().is_ok_and(|events| *events == commit.events && !events.is_empty());
            let is_foreign = seq > inherited && state.run != self.run;
            if !agrees || state.now != commit.at || is_foreign {
                return Err(self.difference(seq, commit, &state, decided));
            }
        }
        Ok(state)
    }

    fn difference(
        &self,
        seq: u64,
        commit: &Commit,
        state: &State,
        decided: Result<Vec<Event>, Refusal>,
    ) -> Difference {
        let tell = |events: &[Event]| {
            let lines = events.iter().filter_map(|event| display::tell(&self.run, event));
            lines.map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
        };
        let rule = Rule::broken(state, &commit.events, decided.as_deref());
        // Where the lines read alike, only the events themselves show the difference.
        let only = |these: &[Event], those: &[Event]| {
            let odd = these.iter().filter(|event| !those.contains(event));
            format!("    {}", serde_json::json!(odd.collect::<Vec<_>>()))
        };
        let (recorded, decided) = match decided {
            Err(refusal) => (tell(&commit.events), format!("    refused: {refusal}")),
            Ok(events) if events.is_empty() => (tell(&commit.events), "    nothing: it is already so".into()),
            Ok(events) if events == commit.events => {
                (tell(&events), "    the same, but for another run or at a later time".into())
            }
            Ok(events) if tell(&events) == tell(&commit.events) => {
                (only(&commit.events, &events), only(&events, &commit.events))
            }
            Ok(events) => (tell(&commit.events), tell(&events)),
        };
        Difference::NotByTheRules { seq, recorded, decided, rule }
    }
}
