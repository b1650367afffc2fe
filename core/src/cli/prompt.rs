//! Asking a person at a terminal for a response.

use super::args::Extras;
use super::gates;
use super::output::{self, count, table};
use super::reply::reply;
use crate::{AsyncLedger, Diagnosis, Error, Gate, GateId, Offer, Reply, RunId};
use recoup_common::form::FormField;
use recoup_common::text::suggestion;
use recoup_projector::display::{harmless, lasting, list};
use recoup_replay::with_item;
use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;

const UNDOS_SHOWN: usize = 20;

/// Asks a person, showing only what every one of these gates offers.
pub async fn ask(ledger: &AsyncLedger, ids: &[GateId], mut extras: Extras) -> Result<Reply, Error> {
    let open = load(ledger, ids).await?;
    let gate = &open[0];
    let is_common = |offer: &Offer| open.iter().all(|other| other.offers.contains(offer));
    let offers: Vec<_> = gate.offers.iter().copied().filter(is_common).collect();
    if !std::io::stdin().is_terminal() {
        return Err(Error::Invalid(format!("name a response; {} offers {}", gate.id, list(&offers))));
    }
    let mut rejection = String::new();
    for run in ids.iter().map(|id| &id.run).collect::<BTreeSet<_>>() {
        rejection += &what_reject_undoes(ledger, run, UNDOS_SHOWN).await?;
    }
    output::say(&menu(&open, &offers));
    let offer = loop {
        let offer = choose(&offers)?;
        let is_in_doubt = open.iter().any(|gate| gate.diagnosis == Diagnosis::InDoubt);
        let warning = match offer {
            Offer::Reject => rejection.as_str(),
            Offer::Fixed if is_in_doubt => {
                "The step will run again. If it did take effect, that may then happen twice."
            }
            _ => break offer,
        };
        output::say(warning);
        if ["y", "yes"].contains(&line(&format!("Really answer {offer}? [y/N] "))?.to_lowercase().as_str()) {
            break offer;
        }
    };
    let values = values(offer, gate, &mut extras)?;
    reply(&offer.to_string(), &values, &extras)
}

/// A sentence, and then at most `most` of the pieces of work, latest first.
pub async fn what_reject_undoes(ledger: &AsyncLedger, run: &RunId, most: usize) -> Result<String, Error> {
    let checkpoint = ledger.checkpoint(run.as_str()).await?;
    let work = checkpoint.standing_work().await?;
    let lasting = lasting(checkpoint.lasting_work()).map(|it| it + "\n").unwrap_or_default();
    if work.is_empty() {
        return Ok(format!("reject ends all of {run}, which has no work to undo.\n{lasting}"));
    }
    let mut text = format!("reject ends all of {run}, and undoes {}:\n", count(work.len(), "step"));
    for (step, item) in work.iter().take(most) {
        text += &format!("  {}\n", with_item(step, item.as_deref()));
    }
    if work.len() > most {
        text += &format!("  … and {} more, which `recoup show` lists\n", work.len() - most);
    }
    Ok(text + &lasting)
}

async fn load(ledger: &AsyncLedger, ids: &[GateId]) -> Result<Vec<Gate>, Error> {
    let mut open = BTreeMap::new();
    for run in ids.iter().map(|id| &id.run).collect::<BTreeSet<_>>() {
        let gates = ledger.checkpoint(run.as_str()).await?.gates().await?;
        open.extend(gates.into_iter().map(|gate| ((run, gate.id.number), gate)));
    }
    let find = |id: &GateId| open.get(&(&id.run, id.number)).cloned();
    ids.iter().map(|id| find(id).ok_or_else(|| Error::Invalid(format!("{id} is not an open gate")))).collect()
}

fn menu(open: &[Gate], offers: &[Offer]) -> String {
    let groups = gates::groups(open);
    let row = |(number, offer): (usize, &Offer)| {
        let meanings: BTreeSet<_> = groups.iter().map(|group| group[0].meaning(*offer)).collect();
        vec![format!("  {number}"), offer.to_string(), Vec::from_iter(meanings).join("; or ")]
    };
    let described: Vec<_> = groups.iter().map(|group| gates::describe(group)).collect();
    format!("{}\n{}", described.join("\n"), table(&(1..).zip(offers).map(row).collect::<Vec<_>>()))
}

fn choose(offers: &[Offer]) -> Result<Offer, Error> {
    let words: Vec<_> = offers.iter().map(Offer::to_string).collect();
    loop {
        let choice = line("Which response? ")?.to_lowercase();
        if let Some(place) =
            (0..words.len()).find(|place| [&words[*place], &(place + 1).to_string()].contains(&&choice))
        {
            return Ok(offers[place]);
        }
        let help = suggestion(&choice, words.iter().map(String::as_str));
        output::say(&format!(
            "{choice:?} is not a response here ({help}). Type its word or its number, or Ctrl-D to leave."
        ));
    }
}

fn values(offer: Offer, gate: &Gate, extras: &mut Extras) -> Result<Vec<String>, Error> {
    Ok(match offer {
        Offer::Provide => data(gate)?,
        Offer::Instruct => vec![line("The instruction: ")?],
        Offer::Fixed if gate.diagnosis == Diagnosis::InDoubt => {
            let text = line("How you know that it did not take effect: ")?;
            extras.provide.extend(line_if_any("Other data, as NAME=VALUE, if it needs any: ")?);
            if extras.instruct.is_none() {
                extras.instruct = line_if_any("An instruction, if it needs one: ")?;
            }
            vec![text]
        }
        Offer::Fixed => vec![line("What changed: ")?],
        Offer::Grant => vec![line("The new cost limit: ")?],
        Offer::Confirm if gate.diagnosis == Diagnosis::Diverged => Vec::new(),
        Offer::Confirm => Vec::from_iter(line_if_any("Its artifact, if it has one: ")?),
        Offer::Retry | Offer::AcceptGap | Offer::Approve | Offer::Decline | Offer::Reject => Vec::new(),
    })
}

/// `NAME=VALUE` words for what the gate asks for, or lacks.
fn data(gate: &Gate) -> Result<Vec<String>, Error> {
    match &gate.schema {
        Some(form) => form.fields().iter().filter_map(|it| field(it).transpose()).collect(),
        None if gate.missing.is_empty() => Ok(vec![line("NAME=VALUE: ")?]),
        None => {
            gate.missing.iter().map(|name| Ok(format!("{name}={}", line(&format!("{name}: "))?))).collect()
        }
    }
}

/// Asks until the value is right. An empty line takes the default.
fn field(field: &FormField) -> Result<Option<String>, Error> {
    loop {
        let typed = line_if_any(&format!("{} ({}): ", field.name, gates::wanted(field)))?;
        match typed.or_else(|| field.default_text()).map(|typed| field.read(&typed).map(|_| typed)) {
            Some(Ok(typed)) => return Ok(Some(format!("{}={typed}", field.name))),
            Some(Err(why)) => output::say(&format!("{why}.")),
            None if field.is_required => output::say(&format!("{} needs a value.", field.name)),
            None => return Ok(None),
        }
    }
}

fn line(question: &str) -> Result<String, Error> {
    let mut line = String::new();
    _ = console::Term::stderr().write_str(&harmless(question));
    match std::io::stdin().read_line(&mut line) {
        Ok(1..) => Ok(line.trim().to_owned()),
        _ => Err(Error::Invalid("no response was given, and nothing has changed".into())),
    }
}

/// An empty line is no answer.
fn line_if_any(question: &str) -> Result<Option<String>, Error> {
    Ok(Some(line(question)?).filter(|text| !text.is_empty()))
}
