//! What a binding's test has a rig make happen.

use crate::exchange::{Finished, json};
use crate::failure::Raised;
use crate::ledger::ResponseRequest;
use crate::options::Duration;
use futures_lite::future::block_on;
use recoup::testing::Rig;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RigRequest {
    Fail(String, Raised),
    Crash(String),
    Answer(ResponseRequest),
    /// A topic, and a value as JSON.
    Send(String, String),
    Advance(Duration),
    History(String),
}

impl RigRequest {
    pub fn answer(self, rig: &Rig) -> Finished {
        match self {
            Self::Fail(step, raised) => rig.fail(&step, raised.into_failure()),
            Self::Crash(step) => rig.crash(&step),
            Self::Answer(response) => rig.answer(&response.gate.clone(), response.reply()?),
            Self::Send(topic, value) => rig.send(&topic, &RawValue::from_string(value)?),
            Self::Advance(time) => rig.pass(time),
            Self::History(run) => {
                // The rig would panic at an unknown run. Its store is in memory, so this does not wait.
                block_on(rig.ledger().as_async().checkpoint(&run))?;
                return json(&rig.history(&run));
            }
        };
        json(&())
    }
}
