//! Who answered what.

use super::words::{name, text};
use super::{Decisions, keep, left_out};
use crate::{Account, Activity, ActivityKind, ActivityStatus, Labels};
use maud::{Markup, html};

/// Of those that are no longer open.
const MOST_GATES: usize = 50;

pub fn render(account: &Account, decisions: &Decisions, labels: &Labels) -> Markup {
    let gate = |activity| match activity {
        &Activity { kind: ActivityKind::Gate(number, diagnosis), .. } => Some((activity, number, diagnosis)),
        _ => None,
    };
    let mut gates: Vec<_> = account.activities.iter().filter_map(gate).collect();
    let is_open = |gate: &Activity| gate.status == ActivityStatus::Open;
    let open = gates.iter().filter(|(gate, ..)| is_open(gate)).count();
    // A run's ending closes all its gates at once, which must not crowd out the responses.
    let dropped = keep(&mut gates, open + MOST_GATES, |(gate, ..)| {
        (is_open(gate), gate.status == ActivityStatus::Done, gate.ended_by)
    });
    html! {
        @if !gates.is_empty() {
            table {
                thead { tr { th { "Gate" } th { "Response" } th.number { "Waited" } } }
                @for (gate, number, diagnosis) in gates {
                    tr {
                        td {
                            (name(&gate.step, labels))
                            small { "gate " (number) ", " (diagnosis) " " (decisions.link(gate.seq)) }
                        }
                        @match (gate.status, gate.ended_by) {
                            (ActivityStatus::Done, Some(seq)) => td { (text(&gate.note)) " " (decisions.link(seq)) },
                            (ActivityStatus::Open, _) => td.quiet { "none yet" },
                            _ => td.quiet { "none: " (text(&gate.note)) },
                        }
                        td.number { @if let Some(time) = gate.time() { (time) } @else { "still open" } }
                    }
                }
            }
            (left_out(dropped, "gate", "every open one and the latest responses"))
        }
    }
}
