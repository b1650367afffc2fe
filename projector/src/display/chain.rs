//! A job's decisions in plain words.

use super::{last_line, with_reason};
use crate::Chain;
use crate::reroute::{Choice, Dispatch, Facts, Paid, Route, Routing, StopReason, Tree, Unfit};
use crate::types::*;
use std::fmt::{self, Display};

impl Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finished => "an engine finished",
            Self::Unapplied => "the engine finished, but its changes no longer apply",
            Self::Cancelled => "a cancelled job is never rerouted",
            Self::DoorSick => {
                "the engine is not set up correctly (door-sick), and trying another would hide that"
            }
            Self::Committed => "its work may have taken effect, so no other engine may repeat it",
            Self::AttemptsSpent => "the job has used all its attempts",
            Self::WallSpent => "the job has used all its time",
            Self::NoFitEngine => "no suitable engine is left",
            Self::Unprepared => "the workspace could not be prepared, and another engine would not help",
        })
    }
}

impl Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoCard => f.write_str("it has no card"),
            Self::Tried => f.write_str("it has been tried"),
            Self::Unguaranteed(fact) => write!(f, "it does not guarantee {fact}"),
            Self::Lacks(fact) => write!(f, "it lacks {fact}"),
            Self::NoMoreTime { gets, had } => write!(f, "it would get {gets}, and {had} was not enough"),
            Self::SmallerContext { has, had } => write!(f, "its context of {has} is smaller than {had}"),
            Self::Unexplained(engine) => {
                write!(
                    f,
                    "{engine} refused, and the job `touches` none of the `fences` that would explain why"
                )
            }
            Self::Barred => f.write_str("its pool is closed or spent"),
            Self::Fenced(fence) => write!(f, "its card does not say that it `clears` {fence}"),
        }
    }
}

/// How it ended, and when.
impl Display for Dispatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ending {
            Category::Timeout => write!(f, "timed out after {}", self.took),
            Category::Unprepared => write!(f, "had no workspace after {}", self.took),
            ending => write!(f, "{ending} after {}", self.took),
        }
    }
}

/// How an attempt ended, and why. For the rules, an engine whose drafts were all refused has died.
pub fn ended(dispatch: &Dispatch, reason: &Reason) -> String {
    match reason {
        Reason::NotAccepted(critique) => {
            with_reason(format!("did not satisfy its verifier in {}", dispatch.took), critique)
        }
        // The time at which it is back tends to come last, so this is not cut.
        Reason::Said(said) if dispatch.ending == Category::Exhausted && !said.trim().is_empty() => {
            format!("{dispatch}: {}", last_line(said))
        }
        _ => with_reason(dispatch.to_string(), &reason.to_string()),
    }
}

impl Routing {
    /// The candidates passed over for a reason that the chain itself does not show.
    pub fn unfit(&self) -> impl Iterator<Item = &(Engine, Unfit)> {
        let chosen = |name: &Engine| matches!(&self.choice, Choice::Next { engine, .. } if engine == name);
        self.passed_over.iter().filter(move |(engine, unfit)| *unfit != Unfit::Tried && !chosen(engine))
    }
}

impl Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.routing.choice, self.facts.history.last().filter(|_| self.facts.paid == Paid::Budget)) {
            (Choice::Next { engine, .. }, Some(last)) => {
                write!(f, "rerouted from {} to {engine}", last.engine)
            }
            (Choice::Next { engine, .. }, None) => write!(f, "goes to {engine}"),
            (Choice::Stop(stop), _) => write!(f, "stops: {stop}"),
        }?;
        self.routing.unfit().try_for_each(|(engine, unfit)| write!(f, "; not {engine}: {unfit}"))
    }
}

/// What shows that an attempt's work has landed, or may have.
pub fn evidence(dispatch: &Dispatch) -> &'static str {
    match dispatch.tree {
        Tree::Changed => "the working directory changed while it ran",
        Tree::Unknown => "the working directory could not be compared",
        Tree::Unapplied => "its changes were kept as a patch",
        _ if dispatch.committed == Some(true) => "it reported that its work took effect",
        Tree::Untouched | Tree::Same | Tree::SetAside => {
            "the job is irreversible, and the engine did not report `committed: false`"
        }
    }
}

/// What would have let a stopped job go on. Its `spec`, which a reroute record lacks, says which settings applied.
pub fn remedies(route: &Route, spec: Option<&Spec>) -> Vec<String> {
    let Route { facts, routing } = route;
    let Choice::Stop(stop) = &routing.choice else {
        return Vec::new();
    };
    let option = |name: &str| match name {
        "attempts" if facts.terms.standalone => "--max-attempts".to_owned(),
        _ if facts.terms.standalone => format!("--{name}"),
        _ => format!("`{name}`"),
    };
    let last = facts.history.last().map(|last| last.engine.as_str()).unwrap_or_default();
    match stop {
        StopReason::Finished | StopReason::Cancelled => Vec::new(),
        StopReason::Unapplied if facts.terms.standalone || facts.committed().is_some() => {
            vec!["applying the patch by hand".into()]
        }
        StopReason::Unapplied => vec!["another attempt, which starts from the files as they are now".into()],
        StopReason::Unprepared => {
            vec![format!("a {} that prepares the workspace, or fixing the error above", option("setup"))]
        }
        StopReason::DoorSick => {
            vec![format!("fixing how {last} is run: its program, arguments, credentials or permissions")]
        }
        StopReason::Committed => match facts.committed().map(|past| past.tree) {
            Some(Tree::Changed) if !facts.terms.isolate => {
                vec![format!(
                    "undoing the edits, then {}, which keeps a failed engine's edits out of your files",
                    option("isolate")
                )]
            }
            _ => vec!["a person checking which of its work took effect".into()],
        },
        StopReason::AttemptsSpent
            if spec.is_some_and(|spec| spec.limits.attempts.is_none()) && !facts.terms.standalone =>
        {
            vec![format!("`attempts` above {} in the run's budget, or on the step", facts.max_attempts)]
        }
        StopReason::AttemptsSpent => vec![format!("{} above {}", option("attempts"), facts.max_attempts)],
        StopReason::WallSpent => vec![format!("{} above {}", option("wall"), facts.terms.wall_time())],
        StopReason::NoFitEngine if routing.unfit().next().is_none() => {
            vec![format!("another engine, in {} or as a `fallback` on the card of {last}", option("engine"))]
        }
        StopReason::NoFitEngine => {
            let mut remedies: Vec<_> =
                routing.unfit().map(|(engine, unfit)| remedy(facts, spec, engine, unfit, &option)).collect();
            remedies.dedup();
            remedies
        }
    }
}

fn remedy(
    facts: &Facts,
    spec: Option<&Spec>,
    engine: &Engine,
    unfit: &Unfit,
    option: &dyn Fn(&str) -> String,
) -> String {
    let ceiling = facts.terms.card(engine).map(|card| card.timeout);
    match unfit {
        Unfit::NoCard => format!("a card for {engine}: [engine.{engine}]"),
        Unfit::Tried => "an engine that has not been tried".into(),
        Unfit::Unguaranteed(fact) => format!("an engine whose card has guarantees = [\"{fact}\"]"),
        Unfit::Lacks(fact) => format!("an engine that does not lack {fact}"),
        Unfit::NoMoreTime { had, .. } if ceiling > Some(*had) => format!("a longer {}", option("wall")),
        Unfit::NoMoreTime { had, .. } => match spec {
            Some(spec) if !spec.timeouts.is_empty() => {
                let holder = if facts.terms.standalone { "job" } else { "step" };
                format!(
                    "a `timeout` above {had} on the {holder}, since that overrides the `timeout` of every card"
                )
            }
            None if !facts.terms.standalone => {
                format!("a `timeout` above {had} on the card of {engine}, or on the step if it has one")
            }
            _ => format!("a `timeout` above {had} on the card of {engine}"),
        },
        Unfit::SmallerContext { had, .. } => format!("an engine with a `context` of at least {had}"),
        Unfit::Unexplained(refuser) => {
            format!(
                "{} with one of the `fences` of {refuser}, which another card `clears`",
                option("touches")
            )
        }
        Unfit::Barred => format!("waiting until {engine} is back, or `recoup pool open {engine}`"),
        Unfit::Fenced(fence) => format!("an engine whose card has clears = [\"{fence}\"]"),
    }
}

/// A chain for a person: each engine and its ending, who was passed over, and why it stopped.
pub fn chain(chain: &Chain, spec: Option<&Spec>) -> String {
    let passed = |route: Option<&Route>| -> String {
        let Some(route) = route else { return String::new() };
        route.routing.unfit().map(|(engine, unfit)| format!("   passed over {engine}: {unfit}\n")).collect()
    };
    let width = chain.links.iter().map(|link| link.engine.as_str().chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for (place, link) in chain.links.iter().enumerate() {
        let ending =
            link.dispatch.as_ref().map_or("running".into(), |dispatch| ended(dispatch, &link.reason));
        let line = format!("{}  {:width$}  {ending}", place + 1, link.engine);
        text += &format!("{}{line}\n", passed(chain.before(place)));
        for denial in &link.denials {
            text += &format!("   {}\n", with_reason("denied".into(), denial));
        }
    }
    let Some(last) = chain.before(chain.links.len()) else { return text };
    text += &passed(Some(last));
    if let Choice::Stop(stop) = last.routing.choice
        && stop != StopReason::Finished
    {
        let landed = last.facts.committed().map(|past| format!(" ({}: {})", past.engine, evidence(past)));
        text += &format!("Stopped: {stop}{}.\n", landed.unwrap_or_default());
    }
    match remedies(last, spec).as_slice() {
        [] => text,
        remedies => format!("{text}What would let it go on: {}.\n", remedies.join("; or ")),
    }
}
