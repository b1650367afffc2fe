//! Budgets burning down, on the timeline's axis.

use super::{axis::Axis, keep, left_out, words::name};
use crate::{History, Labels, Record};
use maud::{Markup, html};
use recoup_projector::{Cost, Event, PaidBy, Rung, Span, State, StepPath, Time};
use std::collections::HashMap;

const MOST_BUDGETS: usize = 16;
/// The width of a chart in its own units, and so the most steps that its line takes.
const COLUMNS: f64 = 1000.0;

/// The one chart that has no limit to burn down.
const RISING: &str = "cost so far";

/// One budget's course.
pub struct BudgetChart {
    step: Option<StepPath>,
    noun: &'static str,
    /// How it stands at the end.
    caption: String,
    /// What is left of it from each moment on, in order. Below zero, something else paid.
    levels: Vec<(Time, f64)>,
}

impl BudgetChart {
    /// The run's cost, and each budget of a step that needed a second start, a wait or a tier.
    pub fn of_run(history: &History, state: &State) -> Vec<Self> {
        let mut starts = HashMap::<_, Vec<_>>::new();
        let mut waits = HashMap::<_, (u32, Vec<_>)>::new();
        let mut tiers = HashMap::<_, Vec<_>>::new();
        for commit in &history.commits {
            for event in &commit.events {
                match event {
                    Event::AttemptStarted { warrant: PaidBy::Wait { .. }, .. } => {}
                    Event::AttemptStarted { step, .. } | Event::GenerationStarted { step, .. } => {
                        starts.entry(step).or_default().push(commit.at);
                    }
                    Event::Unavailable { step, limit, .. }
                    | Event::EngineAwaited { step, limit, .. }
                    | Event::VerifierAwaited { step, limit, .. } => {
                        waits.entry(step).or_insert((*limit, Vec::new())).1.push(commit.at);
                    }
                    Event::GateOpened { gate, rung: Rung::Tier { .. }, .. }
                    | Event::GateClimbed { gate, rung: Rung::Tier { .. } } => {
                        tiers.entry(&state.gates[gate].step).or_default().push(commit.at);
                    }
                    _ => {}
                }
            }
        }
        let mut steps: Vec<_> = state.steps.iter().collect();
        steps.sort_by_key(|(_, step)| step.order);
        let mut charts = Vec::new();
        if let Some(cost) = Self::of_cost(history, state) {
            charts.push(cost);
        }
        for (path, step) in steps {
            let noun = if step.spec.kind.regenerates() { "generations" } else { "attempts" };
            if let Some(uses) = starts.get(path).filter(|uses| uses.len() > 1) {
                charts.push(Self::counted(Some(path), noun, step.allowance.starts, uses));
            }
            if let Some((limit, uses)) = waits.get(path) {
                charts.push(Self::counted(Some(path), "waits", *limit, uses));
            }
            if let Some(uses) = tiers.get(path) {
                charts.push(Self::counted(Some(path), "tiers", step.allowance.escalations, uses));
            }
        }
        charts
    }

    /// A job's attempts, and their time together.
    pub fn of_job(record: &Record) -> Vec<Self> {
        let entries = record.entries();
        let facts = &record.entries()[record.entries().len() - 1].facts;
        let wall = facts.terms.wall_time();
        let mut used = Span(0);
        let mut levels = vec![(Time(0), wall.0 as f64)];
        for (entry, dispatch) in entries.iter().zip(&facts.history) {
            used = Span(used.0.saturating_add(dispatch.took.0));
            levels.push((entry.at + dispatch.took, wall.0 as f64 - used.0 as f64));
        }
        let starts: Vec<_> = entries.iter().map(|entry| entry.at).collect();
        let wall = Self { step: None, noun: "wall time", caption: format!("{used} of {wall} used"), levels };
        vec![Self::counted(None, "attempts", facts.max_attempts, &starts), wall]
    }

    fn counted(step: Option<&StepPath>, noun: &'static str, limit: u32, uses: &[Time]) -> Self {
        let moments = [Time(0)].into_iter().chain(uses.iter().copied());
        let caption = match uses.len() {
            used if used > limit as usize => format!("{used} used, limit {limit}"),
            used => format!("{used} of {limit} used"),
        };
        let levels = moments.zip(0u32..).map(|(at, used)| (at, f64::from(limit) - f64::from(used))).collect();
        Self { step: step.cloned(), noun, caption, levels }
    }

    /// With no limit to burn down, it shows what is spent.
    fn of_cost(history: &History, state: &State) -> Option<Self> {
        let mut limit = None;
        let mut spent = Cost(0);
        let mut levels = Vec::new();
        for commit in &history.commits {
            for event in &commit.events {
                match event {
                    Event::RunStarted { setup, .. } => limit = setup.budget.cost,
                    Event::Granted { limit: granted } => limit = Some(*granted),
                    Event::Charged { amount, .. } => spent = spent + *amount,
                    _ => continue,
                }
                levels.push((commit.at, limit.map_or(spent.0 as f64, |it| it.0 as f64 - spent.0 as f64)));
            }
        }
        let unknown = if state.attempts_without_cost() > 0 { " + ?" } else { "" };
        let caption = match limit {
            Some(limit) if spent > limit => format!("{spent}{unknown} spent, limit {limit}"),
            Some(limit) => format!("{spent}{unknown} of {limit} spent"),
            None if spent.0 > 0 => format!("{spent}{unknown}, with no limit"),
            None => return None,
        };
        Some(Self { step: None, noun: if limit.is_some() { "cost" } else { RISING }, caption, levels })
    }

    /// Its highest and lowest levels, with zero between them.
    fn range(&self) -> (f64, f64) {
        self.levels.iter().fold((0.0, 0.0), |(top, bottom), (_, level)| (level.max(top), level.min(bottom)))
    }

    fn render(&self, axis: &Axis, labels: &Labels) -> Markup {
        let (top, bottom) = self.range();
        let y = |level: f64| 100.0 * (top - level) / (top - bottom).max(1.0);
        let mut steps: Vec<_> = self
            .levels
            .iter()
            .rev()
            .map(|(at, level)| ((axis.place(*at) * COLUMNS / 100.0).round(), *level))
            .collect();
        steps.dedup_by_key(|(x, _)| *x);
        let area = |bound: fn(f64, f64) -> f64| {
            let line: String =
                steps.iter().rev().map(|(x, level)| format!("H{x}V{:.1}", y(bound(*level, 0.0)))).collect();
            format!("M0 {0:.1}{line}H{COLUMNS}V{0:.1}z", y(0.0))
        };
        html! {
            div.row.burn {
                div.name {
                    span { @if let Some(step) = &self.step { (name(step, labels)) " " } b { (self.noun) } }
                    small { (self.caption) }
                }
                svg viewBox={ "0 0 " (COLUMNS) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                    path.left.rising[self.noun == RISING] d=(area(f64::max)) {}
                    @if bottom < 0.0 { path.over d=(area(f64::min)) {} }
                    path.zero d={ "M0 " (format!("{:.1}", y(0.0))) "H" (COLUMNS) } {}
                }
            }
        }
    }
}

pub fn render(charts: &[BudgetChart], axis: &Axis, labels: &Labels) -> Markup {
    let mut charts: Vec<_> = charts.iter().collect();
    let dropped = keep(&mut charts, MOST_BUDGETS, |chart| (chart.step.is_none(), chart.levels.len()));
    html! {
        @if charts.is_empty() {
            p.note { "No step needed a second attempt or a tier, and no cost was reported." }
        } @else {
            (axis.chart(html! { @for chart in &charts { (chart.render(axis, labels)) } }))
            ul.legend {
                @if charts.iter().any(|chart| chart.noun != RISING) { li.left { "what is left" } }
                @if charts.iter().any(|chart| chart.noun == RISING) { li.left.rising { "what is spent" } }
                @if charts.iter().any(|chart| chart.range().1 < 0.0) {
                    li.over { "past the limit: a response or a new generation allows one more start, and work under way may finish" }
                }
            }
            (left_out(dropped, "budget", "the most used"))
        }
    }
}
