//! Gates, for a tired person: what failed, whether a retry will help, and what to type.

use super::output::{self, count, indent, table};
use super::{Cli, Exit, Finish, offers};
use crate::{AsyncLedger, Diagnosis, Error, Gate, GateId, Offer};
use recoup_common::form::FormField;
use recoup_projector::Cause;
use recoup_projector::display::list;
use recoup_replay::{one_line, with_item};
use std::collections::BTreeMap;

const LINES_SHOWN: usize = 8;
const MEMBERS_SHOWN: usize = 20;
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

    /// The ledger, and the gates that a word names. A run stands for its one open gate.
    pub async fn named_gates(&self, word: &str) -> Result<(AsyncLedger, Vec<GateId>), Error> {
        if word.contains([':', ',']) {
            let ids = read_ids(word)?;
            return Ok((self.open_for(ids[0].run.as_str()).await?, ids));
        }
        let ledger = self.open_for(word).await?;
        let checkpoint = ledger.checkpoint(word).await?;
        let state = checkpoint.state();
        let ids: Vec<_> = state.open_gates().into_iter().map(|number| state.gate_id(number)).collect();
        match ids.len() {
            1 => Ok((ledger, ids)),
            0 => Err(Error::Invalid(format!("{word} has no open gate: it is {}", state.status()))),
            open => Err(Error::Invalid(format!("{word} has {open} open gates, so name one: {}", list(&ids)))),
        }
    }

    /// Gates that failed alike are shown once, with commands that answer them all.
    pub fn gates(&self, ledger: &AsyncLedger, gates: &[Gate]) -> String {
        let flag = self.ledger_flag(ledger);
        let text = |group: &Vec<&Gate>| {
            format!("{}\n{}", describe(group), offers::commands(group[0], &write_ids(group), flag.as_deref()))
        };
        groups(gates).iter().map(text).collect::<Vec<_>>().join("\n")
    }
}

/// The gates that failed alike, together, in the order of the first of each.
pub fn groups<'a>(gates: impl IntoIterator<Item = &'a Gate>) -> Vec<Vec<&'a Gate>> {
    let mut groups = BTreeMap::<_, (usize, Vec<&Gate>)>::new();
    for (place, gate) in gates.into_iter().enumerate() {
        let likeness = gate.likeness.ok_or(place);
        groups.entry(likeness).or_insert((place, Vec::new())).1.push(gate);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|(place, _)| *place);
    groups.into_iter().map(|(_, group)| group).collect()
}

pub fn describe(group: &[&Gate]) -> String {
    let gate = group[0];
    let mut text = match group {
        [_] => heading(gate),
        _ => format!(
            "{} with the same failure  {}\n{}",
            count(group.len(), "gate"),
            gate.diagnosis,
            members(group)
        ),
    };
    // A diverged gate's message is its differences, which are laid out below.
    if gate.diagnosis != Diagnosis::Diverged {
        let lines: Vec<_> = gate.message.lines().collect();
        text += &indent(&lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n"), "  | ");
    }
    text + &shown(gate) + &differences(gate) + &facts(gate)
}

pub fn heading(gate: &Gate) -> String {
    let rung = gate.tier.map_or("parked".into(), |tier| format!("on tier {tier}"));
    let step = with_item(&gate.step, gate.item.as_deref());
    let mut text = format!("{}  {step}  {}, {rung}\n", gate.id, gate.diagnosis);
    // What the heading has no room for may be all that tells two items apart.
    if let Some(item) = gate.item.as_deref().map(one_line).filter(|item| !step.contains(item)) {
        text += &format!("  item: {item}\n");
    }
    text
}

fn members(group: &[&Gate]) -> String {
    if group.iter().all(|gate| gate.item.is_none()) {
        let steps: Vec<_> = group.iter().map(|gate| format!("{} ({})", gate.step, gate.id)).collect();
        return format!("  {}\n", list(&steps));
    }
    let row = |gate: &&Gate| {
        let item = one_line(gate.item.as_deref().unwrap_or_default());
        vec![format!("  {}", gate.id), gate.step.to_string(), item]
    };
    let mut text = table(&group.iter().take(MEMBERS_SHOWN).map(row).collect::<Vec<_>>());
    if group.len() > MEMBERS_SHOWN {
        text +=
            &format!("  … and {} more, which are in `recoup inbox --json`\n", group.len() - MEMBERS_SHOWN);
    }
    text
}

/// What is on record, above what a later pass has brought.
fn differences(gate: &Gate) -> String {
    let before = if gate.diagnosis == Diagnosis::Approval { "approved" } else { "was" };
    let mut text = String::new();
    let mut is_cut = false;
    for difference in &gate.differences {
        let [was, now] = difference.sides();
        is_cut |= was.as_bytes() != difference.was.bytes() || now.as_bytes() != difference.now.bytes();
        text += &format!("  {} changed:\n", one_line(&difference.name));
        text +=
            &table(&[vec![format!("    {before}"), one_line(&was)], vec!["    now".into(), one_line(&now)]]);
    }
    if is_cut {
        text += &the_rest(gate);
    }
    text
}

pub fn facts(gate: &Gate) -> String {
    let mut facts = Vec::new();
    let mut fact = |name: &str, value: String| {
        if !value.is_empty() {
            facts.push(vec![format!("  {name}"), value]);
        }
    };
    fact("missing", list(&gate.missing));
    for field in gate.schema.iter().flat_map(|form| form.fields()) {
        fact(&field.name, wanted(field));
    }
    if let Some(obstacle) = gate.obstacle_worth_telling() {
        fact("instruct", format!("not offered: {obstacle}"));
    }
    if !gate.stays.is_empty() {
        fact("decline", format!("would not undo {}, which another step may have used", list(&gate.stays)));
    }
    if gate.cause != Cause::Approval {
        fact("why", gate.why.clone());
    }
    if gate.is_about_a_failure() {
        let verdict = if gate.offers.contains(&Offer::Retry) { "offered" } else { "not offered" };
        fact("retry", format!("{verdict}: {}", gate.diagnosis.on_retry()));
    }
    fact(
        if gate.diagnosis == Diagnosis::Approval { "earlier" } else { "tried" },
        list(&gate.responses.iter().map(|past| format!("{} by {}", past.kind, past.by)).collect::<Vec<_>>()),
    );
    fact("left", budgets(gate));
    if let Some(at) = &gate.climbs {
        fact("climbs", format!("up the ladder at {at}, if nobody answers"));
    }
    if let Some(error) = &gate.signal_error {
        fact("notification", format!("failed: {}", error.replace('\n', " ")));
    }
    table(&facts)
}

/// What a field of a question takes.
pub fn wanted(field: &FormField) -> String {
    let about = field.description.as_ref().map(|about| format!("{about}: ")).unwrap_or_default();
    let default = field.default_text().map(|text| format!(" [{text}]")).unwrap_or_default();
    one_line(&format!("{about}{}{default}", field.wants()))
}

/// The start of each artifact that an approval is about.
fn shown(gate: &Gate) -> String {
    let mut is_cut = gate.is_shortened;
    let mut text = String::new();
    for part in gate.shown() {
        let lines = part.text.lines().take(LINES_SHOWN * 3).map(|line| line.chars().take(300).collect());
        let start = lines.collect::<Vec<String>>().join("\n");
        is_cut |= start.len() < part.text.replace('\r', "").trim_end().len();
        text += &format!("  {}:\n{}", one_line(&part.name), indent(&start, "    "));
    }
    if is_cut { text + &the_rest(gate) } else { text }
}

fn the_rest(gate: &Gate) -> String {
    format!("    … the rest is in `recoup show {}`\n", gate.id)
}

fn budgets(gate: &Gate) -> String {
    let mut parts = gate.budgets_left();
    parts.extend(gate.budgets.deadline.iter().map(|deadline| format!("time until {deadline}")));
    parts.join(", ")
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

fn read_ids(text: &str) -> Result<Vec<GateId>, Error> {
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
