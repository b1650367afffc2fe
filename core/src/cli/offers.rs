//! The commands that answer a gate.

use super::output::table;
use crate::{Diagnosis, Gate, Offer, Refusal};

/// A command for each offer of the gates `ids`, which are like this one.
pub fn commands(gate: &Gate, ids: &str, ledger: Option<&str>) -> String {
    let row = |offer: &Offer| {
        vec![format!("  {}", gate.command(ids, *offer, ledger)), format!("# {}", gate.meaning(*offer))]
    };
    let for_its_pool =
        |command| vec![format!("  {command}"), "# let every run that it keeps out go on".into()];
    let rows = gate.pool_command(ledger).map(for_its_pool).into_iter().chain(gate.offers.iter().map(row));
    let mut text = table(&rows.collect::<Vec<_>>());
    if gate.diagnosis == Diagnosis::InDoubt {
        text += "  To change its input too, add --provide NAME=VALUE, --file NAME=PATH or --instruct \"TEXT\" to fixed.\n";
    }
    text
}

/// What to type instead, to follow a refusal's own words.
pub fn hint(refusal: &Refusal) -> &'static str {
    let sent = match refusal {
        Refusal::NotOffered { sent, diagnosis: Diagnosis::InDoubt, .. } => sent,
        Refusal::NothingLeft => return ", with --from STEP",
        _ => return "",
    };
    match sent {
        Offer::Provide => "; if the work did not take effect, answer: fixed \"TEXT\" --provide NAME=VALUE",
        Offer::Instruct => "; if the work did not take effect, answer: fixed \"TEXT\" --instruct \"TEXT\"",
        _ => "",
    }
}
