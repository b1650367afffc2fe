//! A call of a function as the inputs of a run. Two calls have the same inputs only if they are the same call.

use crate::fault::Fault;
use recoup_common::text::canonical;
use recoup_host::CALL_INPUT;
use recoup_ledger::{Checkpoint, Error, LedgerHandle};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeMap;

/// In the signature that a run records, this follows the name of each argument that is not a string.
const JSON: &str = ": json";

pub type Inputs = BTreeMap<String, String>;
pub type CallArguments = BTreeMap<String, Box<RawValue>>;

/// A string is an input as it reads, and any other value is one as JSON.
pub fn inputs_of(function: &str, arguments: &CallArguments) -> Inputs {
    let mut inputs = Inputs::new();
    let mut names = Vec::new();
    for (name, value) in arguments {
        let text = serde_json::from_str::<String>(value.get()).ok();
        names.push(if text.is_some() { name.clone() } else { format!("{name}{JSON}") });
        inputs.insert(name.clone(), text.unwrap_or_else(|| value.get().to_owned()));
    }
    inputs.insert(CALL_INPUT.into(), format!("{function}({})", names.join(", ")));
    inputs
}

/// The reverse of [`inputs_of`].
pub fn arguments_of(inputs: &Inputs) -> Result<CallArguments, Fault> {
    let signature = inputs.get(CALL_INPUT).and_then(|call| call.split_once('(')?.1.strip_suffix(')'));
    let names: Vec<_> = signature.unwrap_or_default().split(", ").collect();
    let mut arguments = CallArguments::new();
    for (name, text) in given(inputs) {
        let is_json = names.contains(&format!("{name}{JSON}").as_str());
        let value = if is_json { RawValue::from_string(text.clone())? } else { to_raw_value(text)? };
        arguments.insert(name.clone(), value);
    }
    Ok(arguments)
}

/// The inputs that the host and people gave.
pub fn given(inputs: &Inputs) -> BTreeMap<&String, &String> {
    inputs.iter().filter(|(name, _)| *name != CALL_INPUT).collect()
}

pub fn function_of(inputs: &Inputs) -> &str {
    inputs.get(CALL_INPUT).and_then(|call| call.split('(').next()).unwrap_or_default()
}

/// Whether two calls' arguments differ at most in the order of their maps.
pub fn are_alike(one: &CallArguments, other: &CallArguments) -> bool {
    one.keys().eq(other.keys())
        && one.iter().all(|(name, value)| canonical(value.get()) == canonical(other[name].get()))
}

/// The inputs that a run started with: all of them, or `only` one.
pub async fn recorded(ledger: &LedgerHandle, run: &str, only: Option<&str>) -> Result<Inputs, Error> {
    let run = Checkpoint::load(ledger, run).await?;
    let mut inputs = run.state().setup.inputs.clone();
    inputs.retain(|input| only.is_none_or(|only| only == input.name));
    run.journal().values.load_data(inputs).await
}

/// The refusal of an id that belongs to a run of another function.
pub fn foreign(run: &str, recorded: &Inputs, wanted: &str) -> Fault {
    let was = recorded.get(CALL_INPUT).map_or("another host", String::as_str);
    let why = format!("{run} is a run of {was}, not of {wanted}; choose another id for a new run");
    Fault::new("OtherInputs", why, &json!({ "names": [CALL_INPUT] }))
}
