//! Gates, for a tired person: what failed, whether a retry will help, and what to type.

use super::output::{self, count, indent, table};
use super::{Cli, Exit, Finish};
use crate::{Artifact, AsyncLedger, Diagnosis, Error, Gate, GateId, Offer};
use recoup_projector::story::list;
use std::collections::BTreeMap;

const LINES_SHOWN: usize = 8;
const LONGEST_RANGE: u32 = 100_000;

impl Cli {
    pub async fn inbox(&self) -> Finish {
        let Some(ledger) = self.open_existing().await? else { return self.show_nothing("No gate is open") };
        match ledger.inbox().await? {
            gates if self.json => output::json(&gates)?,
            gates if gates.is_empty() => output::text("No gate is open.")?,
            gates => output::text(&self.gates(&ledger, &gates))?,
        }
        Ok(Exit::Done)
    }

    /// Gates that failed alike are shown once, with commands that answer them all.
    pub fn gates(&self, ledger: &AsyncLedger, gates: &[Gate]) -> String {
        let mut groups = BTreeMap::<_, (usize, Vec<&Gate>)>::new();
        for (place, gate) in gates.iter().enumerate() {
            // Approvals, grants and work in doubt each need a look of their own.
            let alone = gate.signature.is_none() || gate.diagnosis == Diagnosis::InDoubt;
            let likeness =
                (gate.diagnosis, &gate.signature, &gate.offers, &gate.missing, alone.then_some(place));
            groups.entry(likeness).or_insert((place, Vec::new())).1.push(gate);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|(place, _)| *place);
        let flag = self.ledger_flag(ledger);
        let text = |(_, group): &(usize, Vec<&Gate>)| {
            format!("{}\n{}", describe(group), commands(group, flag.as_deref()))
        };
        groups.iter().map(text).collect::<Vec<_>>().join("\n")
    }
}

pub fn describe(group: &[&Gate]) -> String {
    let gate = group[0];
    let rung = gate.tier.map_or("parked".into(), |tier| format!("on tier {tier}"));
    let mut text = match group {
        [_] => format!("{}  {}  {}, {rung}\n", gate.id, gate.step, gate.diagnosis),
        _ => {
            let steps: Vec<_> = group.iter().map(|gate| format!("{} ({})", gate.step, gate.id)).collect();
            format!("{} alike  {}\n  {}\n", count(group.len(), "gate"), gate.diagnosis, list(&steps))
        }
    };
    let lines: Vec<_> = gate.message.lines().collect();
    text += &indent(&lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n"), "  | ");
    text += &shown(&gate.artifacts);
    let mut facts = Vec::new();
    let mut fact = |name: &str, value: String| {
        facts.extend((!value.is_empty()).then(|| vec![format!("  {name}"), value]))
    };
    fact("missing", list(&gate.missing));
    if gate.diagnosis != Diagnosis::Approval {
        fact("why", gate.why.clone());
        let verdict = if gate.offers.contains(&Offer::Retry) { "offered" } else { "not offered" };
        fact("retry", format!("{verdict}: {}", gate.diagnosis.on_retry()));
    }
    fact(
        "tried",
        list(&gate.responses.iter().map(|past| format!("{} by {}", past.kind, past.by)).collect::<Vec<_>>()),
    );
    fact("left", budgets(gate));
    fact("climbs", gate.climbs.as_ref().map(|at| format!("at {at}, if nobody answers")).unwrap_or_default());
    fact(
        "signal",
        gate.signal_error
            .as_ref()
            .map(|error| format!("failed: {}", error.replace('\n', " ")))
            .unwrap_or_default(),
    );
    text + &table(&facts)
}

/// The start of each artifact that an approval is about.
fn shown(artifacts: &Artifact) -> String {
    let one = |name: &str, value: &serde_json::Value| {
        let text = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
        let start: Vec<String> =
            text.lines().take(LINES_SHOWN * 3).map(|line| line.chars().take(300).collect()).collect();
        let more = if start.join("\n").len() < text.trim_end().len() {
            "    … the rest is in `recoup inbox --json`\n"
        } else {
            ""
        };
        format!("  {name}:\n{}{more}", indent(&start.join("\n"), "    "))
    };
    match artifacts.parse().unwrap_or_default() {
        serde_json::Value::Null => String::new(),
        serde_json::Value::Object(parts) => parts.iter().map(|(name, value)| one(name, value)).collect(),
        item => one("item", &item),
    }
}

fn budgets(gate: &Gate) -> String {
    let (budgets, mut parts) = (&gate.budgets, Vec::new());
    if !matches!(gate.diagnosis, Diagnosis::Approval | Diagnosis::OverBudget) {
        parts.extend([count(budgets.attempts_left, budgets.unit), count(budgets.escalations_left, "tier")]);
    }
    parts.extend(budgets.cost_left.map(|left| format!("{left:.2} to spend")));
    parts.extend(budgets.deadline.as_ref().map(|deadline| format!("time until {deadline}")));
    parts.join(", ")
}

pub fn meaning(offer: Offer, diagnosis: Diagnosis) -> &'static str {
    match offer {
        Offer::Retry => "try once more",
        Offer::Provide => "try again with this data",
        Offer::Instruct => "try again under a correction",
        Offer::Fixed if diagnosis == Diagnosis::InDoubt => "it did not land: try again",
        Offer::Fixed => "something changed outside: try again",
        Offer::AcceptGap => "go on without this step",
        Offer::Confirm => "it did land: go on",
        Offer::Approve => "go on",
        Offer::Grant => "set a higher cost limit",
        Offer::Reject => "end the run, and undo what can be undone",
    }
}

fn commands(group: &[&Gate], ledger: Option<&str>) -> String {
    let (gate, ids) = (group[0], write_ids(group));
    let row = |offer: &Offer| {
        vec![
            format!("  {}", gate.command(&ids, *offer, ledger)),
            format!("# {}", meaning(*offer, gate.diagnosis)),
        ]
    };
    table(&gate.offers.iter().map(row).collect::<Vec<_>>())
}

/// A large group is written in ranges, since one argument has room for only a few thousand names.
fn write_ids(group: &[&Gate]) -> String {
    let follows = |a: &&Gate, b: &&Gate| group.len() > 10 && a.run == b.run && a.id.number + 1 == b.id.number;
    let range = |gates: &[&Gate]| match gates {
        [first, .., last] => format!("{}-{}", first.id, last.id.number),
        _ => gates[0].id.to_string(),
    };
    group.chunk_by(follows).map(range).collect::<Vec<_>>().join(",")
}

pub fn read_ids(text: &str) -> Result<Vec<GateId>, Error> {
    let mut ids = Vec::new();
    for word in text.split(',').map(str::trim) {
        let range = word.rsplit_once('-').filter(|(first, _)| first.contains(':'));
        let first: GateId = range.map_or(word, |(first, _)| first).parse()?;
        let last = range.map_or(Some(first.number), |(_, last)| last.parse().ok());
        let last =
            last.filter(|last| last.checked_sub(first.number).is_some_and(|more| more < LONGEST_RANGE));
        let bad = || {
            Error::Invalid(format!("{word} is not a rising range of at most 100,000 gates, such as demo:1-9"))
        };
        ids.extend((first.number..=last.ok_or_else(bad)?).map(|number| GateId { number, ..first.clone() }));
    }
    Ok(ids)
}
