//! `send`.

use super::args::{Message, or_input};
use super::{Cli, Finish, output};
use crate::{Artifact, Error};
use recoup_ledger::runs;
use serde_json::{json, value::RawValue};

impl Cli {
    pub async fn send(&self, Message { run, topic, value, key, as_json, resume }: Message) -> Finish {
        let text = or_input(value, "the message")?;
        let value = if as_json {
            let json = serde_json::from_str::<Box<RawValue>>(&text);
            json.map_err(|error| Error::Invalid(format!("the message is not JSON: {error}")))?.into()
        } else {
            Artifact::Text(text.into())
        };
        let ledger = self.open_for(&run).await?;
        let (result, words) = match runs::send(ledger.handle(), &run, &topic, &value, key.as_deref()).await? {
            true => ("sent", format!("{run}: sent a message on {topic}.")),
            false => (
                "repeated",
                format!("{run}: it has had a message on {topic} with this key; nothing has changed."),
            ),
        };
        if resume {
            output::say(&words);
        } else {
            self.show(&words, &json!({ "run": run, "topic": topic, "result": result }))?;
        }
        self.go_on(&ledger, &[run.parse()?], resume).await
    }
}
