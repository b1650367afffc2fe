//! The rules, as decision histories. The transcripts are kept in `fixtures/histories/`.
//!
//! Each test also asserts its key number directly, so that accepting a changed snapshot unread
//! cannot hide a fault.

/// Compares a scenario's transcript with the history that is named after the test.
macro_rules! history {
    ($scenario:expr, $description:literal) => {
        insta::with_settings!({
            snapshot_path => "../../../fixtures/histories",
            prepend_module_to_snapshot => false,
            omit_expression => true,
            description => $description,
        }, { insta::assert_snapshot!($scenario.transcript()) })
    };
}

mod approvals;
mod breaker;
mod budgets;
mod calls;
mod diagnosis;
mod divergence;
mod doubt;
mod edges;
mod endings;
mod engine_waits;
mod exceptions;
mod exhaustive;
mod final_failures;
mod format;
mod generated;
mod incidents;
mod items;
mod jobs;
mod keys;
mod ladder;
mod lateness;
mod money;
mod offers;
mod outages;
mod passes;
mod pools;
mod regeneration;
mod rerouting;
mod reruns;
mod responses;
mod restores;
mod resume;
mod reviews;
mod sharing;
mod simulation;
mod undoing;
mod versions;
mod waiting;
mod words;

mod prelude {
    pub use recoup_projector::*;
    pub use recoup_testkit::{Scenario, builders::*};

    /// A run whose steps have one attempt each, for stories that begin at a gate.
    pub fn one_attempt() -> Scenario {
        Scenario::with(Budget { attempts: 1, ..Budget::default() })
    }

    /// Adds the sub-workflow `build`.
    pub fn with_build(mut scenario: Scenario) -> Scenario {
        scenario.declare("build", spec(Kind::Workflow));
        scenario
    }

    /// One generation of `build`, in which `build/test` fails until it has no attempt left.
    pub fn failing_generation(scenario: &mut Scenario, failure: RecordedFailure) -> &mut Scenario {
        scenario.begin("build").keeps_failing("build/test", failure)
    }

    /// The idempotency keys of a step's attempts, in order.
    pub fn keys(scenario: &Scenario, of: &str) -> Vec<u32> {
        let key = |event: &Event| match event {
            Event::AttemptStarted { step, key, .. } if step.as_str() == of => Some(*key),
            _ => None,
        };
        scenario.events().filter_map(key).collect()
    }

    /// The steps whose work was undone, in order.
    pub fn undone(scenario: &Scenario) -> Vec<&str> {
        let steps = scenario.events().filter_map(|event| match event {
            Event::Undone { step, .. } => Some(step.as_str()),
            _ => None,
        });
        steps.collect()
    }

    /// Fails the open generation of `build` in a way that no earlier one failed, and starts the next.
    pub fn regenerate(scenario: &mut Scenario) -> &mut Scenario {
        let failure = transient(&format!("HTTP 50{}", scenario.executions("build")));
        scenario.keeps_failing("build/test", failure).begin("build")
    }

    /// A job that goes to `codex`, and then to `claude`.
    pub fn two_engines() -> Terms {
        terms(&["codex"], [("codex", card(10, &["claude"])), ("claude", card(20, &[]))])
    }

    /// The texts in a run's events that none of its commands gave, names of steps apart.
    pub fn own_words(scenario: &Scenario) -> Vec<String> {
        let texts = |debug: String| debug.split('"').skip(1).step_by(2).map(String::from).collect::<Vec<_>>();
        let given: Vec<_> = scenario.commits().iter().map(|commit| &commit.command).collect();
        let given: std::collections::BTreeSet<_> = texts(format!("{given:?}")).into_iter().collect();
        let mut own = texts(format!("{:?}", scenario.events().collect::<Vec<_>>()));
        own.retain(|text| !text.is_empty() && !given.contains(text) && text != StepPath::body().as_str());
        own
    }
}
