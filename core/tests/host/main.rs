//! The API for Rust hosts.

/// Compares a rig's history of the run `demo` with the one that is named after the test.
macro_rules! history {
    ($rig:expr, $description:literal) => {
        insta::with_settings!({
            snapshot_path => "../../../fixtures/histories/hosts",
            prepend_module_to_snapshot => false,
            omit_expression => true,
            description => $description,
        }, { insta::assert_snapshot!($rig.history("demo")) })
    };
}

mod asynchronous;
mod edits;
mod identity;
mod jobs;
mod notifiers;
mod outages;
mod own_gates;
mod reviews;
mod staying;
mod stories;
mod waits;
mod workers;

mod prelude {
    pub use recoup::testing::Rig;
    pub use recoup::*;

    pub fn drive<T: host::Value>(
        rig: &Rig,
        body: impl FnMut(&Run) -> Result<T, Halt>,
    ) -> Result<Outcome<T>, Error> {
        rig.ledger().drive("demo", Budget::default(), body)
    }

    /// A step whose value is its name.
    pub fn named(run: &Run, name: &str) -> Result<String, Halt> {
        run.step(name).call(|_| Ok(name.to_owned()))
    }

    #[track_caller]
    pub fn gate<T: std::fmt::Debug>(outcome: Result<Outcome<T>, Error>) -> Gate {
        match outcome {
            Ok(Outcome::Waiting(mut gates)) if gates.len() == 1 => gates.remove(0),
            other => panic!("not at one gate: {other:?}"),
        }
    }
}
