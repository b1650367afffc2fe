//! The rules, as decision histories. The transcripts are kept in `fixtures/histories/`.
//!
//! Each test also asserts its key number directly, so that accepting a changed snapshot unread
//! cannot hide a fault.

/// Compares a stage's transcript with the history that is named after the test.
macro_rules! history {
    ($stage:expr, $description:literal) => {
        insta::with_settings!({
            snapshot_path => "../../../fixtures/histories",
            prepend_module_to_snapshot => false,
            omit_expression => true,
            description => $description,
        }, { insta::assert_snapshot!($stage.transcript()) })
    };
}

mod breaker;
mod budgets;
mod diagnosis;
mod edges;
mod endings;
mod exhaustive;
mod format;
mod generated;
mod incidents;
mod jobs;
mod ladder;
mod offers;
mod regeneration;
mod rerouting;
mod responses;
mod resume;
mod simulation;
mod words;

mod prelude {
    pub use recoup_fixtures::{Stage, props::*};
    pub use recoup_projector::*;

    /// A run whose steps have one attempt each, for stories that begin at a gate.
    pub fn one_attempt() -> Stage {
        Stage::with(Budget { attempts: 1, ..Budget::default() })
    }

    /// Adds the sub-workflow `build`.
    pub fn with_build(mut stage: Stage) -> Stage {
        stage.declare("build", spec(Kind::Workflow));
        stage
    }

    /// One generation of `build`, in which `build/test` fails until it has no attempt left.
    pub fn failing_generation(stage: &mut Stage, failure: Failure) -> &mut Stage {
        stage.begin("build").keeps_failing("build/test", failure)
    }

    /// The idempotency keys of a step's attempts, in order.
    pub fn keys(stage: &Stage, of: &str) -> Vec<u32> {
        let key = |event: &Event| match event {
            Event::AttemptStarted { step, key, .. } if step.as_str() == of => Some(*key),
            _ => None,
        };
        stage.events().filter_map(key).collect()
    }
}
