//! The time axis. Work is always to scale, and waits that would crowd it out are drawn short.

use crate::{Account, ActivityKind, ActivityStatus};
use maud::{Markup, html};
use recoup_projector::display::count;
use recoup_projector::{Span, Time};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Where the history ends, in percent of the width. What is still open reaches past it.
const END: f64 = 98.0;
/// The room that a label needs on a phone, in percent.
const LABEL: f64 = 15.0;
const MOST_CUTS_SHADED: usize = 24;

pub struct Axis {
    /// Moments and their places. Time runs evenly from each to the next.
    knots: Vec<(Time, f64)>,
    /// The waits that are drawn short.
    cuts: Vec<(Time, Time)>,
}

/// A place or a width, as SVG takes it.
pub fn percent(share: f64) -> String {
    format!("{share:.2}%")
}

impl Axis {
    pub fn of(account: &Account) -> Self {
        let began = account.began;
        let until = account.until;
        let mut cuts = waits(account);
        let waited: u64 = cuts.iter().map(|(from, to)| (*to - *from).0).sum();
        let worked = (until - began).0.saturating_sub(waited).max(1);
        let longest = if waited > worked { longest_drawn(&cuts, worked as f64) } else { f64::INFINITY };
        cuts.retain(|(from, to)| (*to - *from).0 as f64 > longest);

        let mut knots = vec![(began, 0.0)];
        let mut last = began;
        let mut place = 0.0;
        for &(from, to) in &cuts {
            place += (from - last).0 as f64;
            knots.extend([(from, place), (to, place + longest)]);
            last = to;
            place += longest;
        }
        let width = place + (until - last).0 as f64;
        knots.push((until, width));
        knots.iter_mut().for_each(|(_, place)| *place *= END / width.max(1e-9));
        Self { knots, cuts }
    }

    /// A moment's place, in percent of the width.
    pub fn place(&self, time: Time) -> f64 {
        let next = self.knots.partition_point(|(knot, _)| *knot <= time);
        match (self.knots[next.saturating_sub(1)], self.knots.get(next)) {
            ((from, left), Some(&(to, right))) if to > from => {
                left + (right - left) * (time - from).0 as f64 / (to - from).0 as f64
            }
            ((_, place), _) => place,
        }
    }

    /// Rows that share this axis, with its labels above them and its lines behind.
    pub fn chart(&self, rows: Markup) -> Markup {
        let cuts = self.shaded();
        let labels = if cuts.is_empty() { self.ticks() } else { self.lengths() };
        html! {
            div.chart {
                svg.grid aria-hidden="true" {
                    @for (from, to) in cuts {
                        @let (left, right) = (self.place(*from), self.place(*to));
                        rect x=(percent(left)) width=(percent(right - left)) height="100%" {}
                    }
                    @for (place, _) in labels.iter().filter(|_| cuts.is_empty()) {
                        line x1=(percent(*place)) x2=(percent(*place)) y2="100%" {}
                    }
                }
                div.row.scale {
                    svg {
                        @for (left, right) in self.stretches().filter(|_| !cuts.is_empty()).map(|(ends, _)| ends) {
                            rect x=(percent(left + 0.2)) y="15" width=(percent(right - left - 0.4)) height="2" {}
                        }
                        @for (place, span) in &labels {
                            @let anchor = if *place < 4.0 { "start" } else if *place > 94.0 { "end" } else { "middle" };
                            text x=(percent(*place)) y="11" text-anchor=(anchor) { (span) }
                        }
                    }
                }
                (rows)
            }
        }
    }

    /// The cuts, unless they are too many to tell apart.
    fn shaded(&self) -> &[(Time, Time)] {
        if self.cuts.len() > MOST_CUTS_SHADED { &[] } else { &self.cuts }
    }

    /// Says how to read an axis that has cuts.
    pub fn caption(&self) -> Markup {
        let waited = Span(self.cuts.iter().map(|(from, to)| (*to - *from).0).sum());
        html! {
            @if !self.cuts.is_empty() {
                p.note {
                    @if self.shaded().is_empty() {
                        "The axis is uneven: " (self.cuts.len()) " waits, " (waited) " in all, are drawn short."
                    } @else {
                        "Shaded time is drawn short: " (count(self.cuts.len(), "wait")) ", " (waited) " in all. "
                        "The rest is to scale, and each label gives the length of its stretch."
                    }
                }
            }
        }
    }

    /// Round times since the start.
    fn ticks(&self) -> Vec<(f64, Span)> {
        let began = self.knots[0].0;
        let whole = (self.knots[self.knots.len() - 1].0 - self.knots[0].0).0;
        let units = [Span(1), Span(100), Span::seconds(1), Span::minutes(1), Span::hours(1), Span::days(1)];
        let steps = units.iter().flat_map(|unit| [1, 2, 5, 10, 20, 30].map(|times| unit.0 * times));
        let step = steps.filter(|step| whole / step < 6).min().unwrap_or(whole);
        spaced((0..=whole / step).map(|tick| Span(tick * step)).map(|span| (self.place(began + span), span)))
    }

    /// The places and lengths of the cuts and of what lies between them, if they are wide enough to see.
    fn stretches(&self) -> impl Iterator<Item = ((f64, f64), Span)> {
        let all = self.knots.windows(2).map(|ends| ((ends[0].1, ends[1].1), ends[1].0 - ends[0].0));
        all.filter(|((left, right), _)| right - left >= 1.0)
    }

    /// The length of each wait and each stretch between, the longest first, as far as there is room.
    fn lengths(&self) -> Vec<(f64, Span)> {
        let mut stretches: Vec<_> =
            self.stretches().map(|((left, right), length)| (left.midpoint(right), length)).collect();
        stretches.sort_by_key(|(_, length)| Reverse(*length));
        spaced(stretches)
    }
}

/// The labels that have room, the earlier first.
fn spaced(labels: impl IntoIterator<Item = (f64, Span)>) -> Vec<(f64, Span)> {
    labels.into_iter().fold(Vec::new(), |mut kept, (place, span)| {
        if kept.iter().all(|(other, _)| (place - other).abs() >= LABEL) {
            kept.push((place, span));
        }
        kept
    })
}

/// The times between one change and the next in which no work is known to have run.
fn waits(account: &Account) -> Vec<(Time, Time)> {
    let mut changes = BTreeMap::from([(account.began, 0), (account.until, 0)]);
    for activity in &account.activities {
        let works = matches!(activity.kind, ActivityKind::Attempt(_) | ActivityKind::Undo)
            && activity.status != ActivityStatus::Lost;
        for (time, sign) in
            activity.active_periods().flat_map(|(from, to)| [(from, 1), (to.unwrap_or(account.until), -1)])
        {
            *changes.entry(time.max(account.began).min(account.until)).or_default() +=
                sign * i64::from(works);
        }
    }
    let mut working = 0;
    let wait = |((from, change), to): ((&Time, &i64), &Time)| {
        working += change;
        (working == 0).then_some((*from, *to))
    };
    changes.iter().zip(changes.keys().skip(1)).filter_map(wait).collect()
}

/// How long a wait may be drawn, so that all together take half of what the work takes, and each a fifth.
fn longest_drawn(waits: &[(Time, Time)], worked: f64) -> f64 {
    let mut lengths: Vec<_> = waits.iter().map(|(from, to)| (*to - *from).0).collect();
    lengths.sort_unstable();
    let mut room = worked / 2.0;
    for (place, length) in lengths.iter().enumerate() {
        let share = (room / (lengths.len() - place) as f64).min(worked / 5.0);
        if *length as f64 > share {
            return share;
        }
        room -= *length as f64;
    }
    f64::INFINITY
}
