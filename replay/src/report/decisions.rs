//! The commits, each opening to the basis of its decisions.

use super::words::{self, prose, text};
use super::{keep, left_out};
use crate::{Explanation, History, Labels, Record, Rule};
use maud::{Markup, html};
use recoup_projector::display::{self, Line, count};
use recoup_projector::{Chain, Commit, Event, Span};
use std::collections::{BTreeMap, HashSet};

const MOST_COMMITS: usize = 1000;
/// The commits at each end of a history that are always shown.
const AT_EACH_END: u64 = 100;
/// Of one commit, which may close thousands of gates.
const MOST_LINES: usize = 8;

pub struct Decisions {
    commits: BTreeMap<u64, CommitEntry>,
    dropped: usize,
    /// The commit that starts out open.
    foremost: Option<u64>,
    /// What the numbers count.
    numbers: &'static str,
}

/// One commit, or in a reroute record one attempt's ending.
#[derive(Default)]
struct CommitEntry {
    at: Span,
    tone: &'static str,
    decisions: Vec<Explanation>,
    /// What happened besides, such as a charge.
    remarks: Vec<Line>,
    /// What the step, its verifier or its door said.
    message: String,
}

fn tone(commit: &Commit) -> &'static str {
    let has = |is: fn(&Event) -> bool| commit.events.iter().any(is);
    if has(|event| matches!(event, Event::GateOpened { .. } | Event::Responded { .. })) {
        "gate"
    } else if has(|event| {
        matches!(
            event,
            Event::AttemptFailed { .. }
                | Event::GenerationFailed { .. }
                | Event::UndoFailed { .. }
                | Event::Raised { .. }
        )
    }) {
        "failed"
    } else {
        ""
    }
}

fn message(event: &Event) -> Option<String> {
    match event {
        Event::AttemptFailed { failure, .. }
        | Event::GenerationFailed { failure, .. }
        | Event::Unavailable { failure, .. }
        | Event::Raised { failure } => Some(failure.to_string()),
        Event::Dispatched { reason, .. } | Event::UndoFailed { error: reason, .. } => {
            Some(reason.to_string())
        }
        Event::Critiqued { critique: text, .. } | Event::SignalFailed { error: text, .. } => {
            Some(text.clone())
        }
        Event::Declared { spec, .. } => match &spec.kind {
            recoup_projector::Kind::Approval { question, .. } => Some(question.clone()),
            _ => None,
        },
        Event::Responded { answer, .. } => match &answer.response {
            recoup_projector::Response::Instruct(text) | recoup_projector::Response::Fixed { text, .. } => {
                Some(text.clone())
            }
            _ => answer.note.clone(),
        },
        _ => None,
    }
}

impl Decisions {
    pub fn of_run(history: &History, labels: &Labels, foremost: Option<u64>) -> Self {
        let run = &history.run;
        let last = history.commits.len() as u64;
        let is_told = |event: &Event| Rule::of(event).is_some() || display::tell(run, event).is_some();
        let tells = |commit: &Commit| commit.events.iter().any(is_told);
        let labelled = |line: Line| Line { subject: labels.name(&line.subject), ..line };
        let mut shown: Vec<_> = (1..).zip(&history.commits).filter(|(_, commit)| tells(commit)).collect();
        let dropped = keep(&mut shown, MOST_COMMITS, |(seq, commit)| {
            let at_an_end = *seq <= AT_EACH_END || last - seq < AT_EACH_END;
            (Some(*seq) == foremost, at_an_end, !tone(commit).is_empty())
        });
        let tell = |(seq, commit): (u64, &Commit)| {
            let remarks = commit.events.iter().filter(|event| Rule::of(event).is_none());
            let told = CommitEntry {
                at: commit.at - history.commits[0].at,
                tone: tone(commit),
                decisions: Vec::new(),
                remarks: remarks.filter_map(|event| display::tell(run, event)).map(labelled).collect(),
                message: commit.events.iter().find_map(message).unwrap_or_default(),
            };
            (seq, told)
        };
        let mut commits: BTreeMap<_, _> = shown.into_iter().map(tell).collect();
        for mut decision in history.explain_only(labels, |seq| commits.contains_key(&seq)) {
            decision.subject = labels.name(&decision.subject);
            commits.entry(decision.seq).or_default().decisions.push(decision);
        }
        Self {
            commits,
            dropped,
            foremost,
            numbers: "The numbers are those of the commits, as in recoup history.",
        }
    }

    pub fn of_job(record: &Record, chain: &Chain) -> Self {
        let mut commits = BTreeMap::<_, CommitEntry>::new();
        for decision in record.explain(chain) {
            let told = commits
                .entry(decision.seq)
                .or_insert(CommitEntry { at: decision.at, ..CommitEntry::default() });
            if let Some(link) = decision.seq.checked_sub(1).and_then(|place| chain.links.get(place as usize))
            {
                let failed = link.dispatch.as_ref().is_some_and(|dispatch| !dispatch.delivered());
                told.tone = if failed { "failed" } else { "" };
                told.message = link.reason.to_string();
            }
            told.decisions.push(decision);
        }
        let foremost = commits.keys().last().copied();
        let numbers = "Each number is the attempt that the decision followed.";
        Self { commits, dropped: 0, foremost, numbers }
    }

    /// Where the page shows this commit, if it does.
    pub fn href(&self, seq: u64) -> Option<String> {
        self.commits.contains_key(&seq).then(|| format!("#{seq}"))
    }

    pub fn link(&self, seq: u64) -> Markup {
        html! { a.seq href=[self.href(seq)] { "#" (seq) } }
    }

    /// What would have changed a commit's outcome.
    pub fn otherwise(&self, seq: u64) -> Vec<&String> {
        let decisions = self.commits.get(&seq).map_or(&[][..], |told| &told.decisions);
        let outcome = decisions.iter().filter(|it| Some(it.rule) == decisions.last().map(|last| last.rule));
        let mut seen = HashSet::new();
        outcome.flat_map(|it| &it.basis.otherwise).filter(|it| seen.insert(*it)).take(MOST_LINES).collect()
    }

    pub fn render(&self) -> Markup {
        html! {
            p.note { "Open one for its rule, the facts that it read, and what would have changed it. " (self.numbers) }
            (left_out(self.dropped, "commit", "the first, the last, and the latest gates and failures; recoup explain shows any"))
            @for (seq, told) in &self.commits { (self.commit(*seq, told)) }
        }
    }

    fn commit(
        &self,
        seq: u64,
        CommitEntry { at, tone, decisions, remarks, message }: &CommitEntry,
    ) -> Markup {
        let remarks: Vec<_> = remarks.iter().map(|line| (&line.subject, &line.text)).collect();
        // People read the outcome first, and then what led to it.
        let (outcome, remarks) = match decisions.last() {
            Some(last) => (Some((&last.subject, &last.decision)), remarks.as_slice()),
            None => (remarks.last().copied(), &remarks[..remarks.len().saturating_sub(1)]),
        };
        let cause = decisions.first().filter(|_| decisions.len() > 1 && !tone.is_empty());
        let more = decisions.len().saturating_sub(MOST_LINES) + remarks.len().saturating_sub(MOST_LINES);
        let line = |(subject, said): (&String, &String)| html! { b { (text(subject)) } " " (text(said)) };
        html! {
            details.commit.(tone) open[Some(seq) == self.foremost] {
                summary {
                    span.seq { "#" (seq) } span.at { (at) }
                    span.what {
                        @if let Some(outcome) = outcome { (line(outcome)) }
                        @if let Some(cause) = cause { small { (text(&cause.subject)) " " (text(&cause.decision)) } }
                    }
                }
                // A link to something inside a closed `details` opens it. The style puts this at the summary's top.
                span.anchor id=(seq) {}
                div {
                    @for (place, decision) in decisions.iter().rev().take(MOST_LINES).enumerate() {
                        @if place > 0 { h3 { (line((&decision.subject, &decision.decision))) } }
                        (self.basis(decision))
                    }
                    @for remark in remarks.iter().take(MOST_LINES) { h3 { (line(*remark)) } }
                    @if more > 0 { p.note.omission { "This leaves out " (count(more, "more line")) " of this commit." } }
                    (words::message(message))
                    @if decisions.is_empty() { p.note { "This commit records what happened, and decides nothing." } }
                }
            }
        }
    }

    fn basis(&self, Explanation { rule, basis, .. }: &Explanation) -> Markup {
        html! {
            dl.basis {
                dt { "Rule" } dd { b { (rule.name) } ": " (rule.says) }
                @if !basis.facts.is_empty() {
                    dt { "Facts" }
                    dd {
                        ul {
                            @for fact in &basis.facts {
                                li { (text(&fact.text)) @for seq in &fact.from { " " (self.link(*seq)) } }
                            }
                        }
                        @if let Some((head, rows)) = basis.generations.split_first() {
                            table.compare {
                                thead { tr { @for cell in head { th { (text(cell)) } } } }
                                @for [name, before, after] in rows {
                                    tr.differs[before != after] {
                                        th { (prose(name)) } td { (text(before)) } td { (text(after)) }
                                    }
                                }
                            }
                        }
                    }
                }
                @if !basis.otherwise.is_empty() {
                    dt { "Would have changed with" }
                    dd { ul { @for change in &basis.otherwise { li { (prose(change)) } } } }
                }
            }
        }
    }
}
