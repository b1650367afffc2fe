//! A call of a function as the inputs of a run. Two calls have the same inputs only if they are the same call.

use crate::options::CALL_INPUT;
use recoup_common::text::canonical;
use recoup_ledger::{Checkpoint, Error, LedgerHandle};
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeMap;

/// In the signature that a run records, this follows the name of each argument that is not a string.
const JSON: &str = ": json";

/// A run's inputs, by name.
pub type Inputs = BTreeMap<String, String>;
/// A call's arguments as JSON, by name.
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
pub fn arguments_of(inputs: &Inputs) -> Result<CallArguments, Error> {
    let signature = inputs.get(CALL_INPUT).and_then(|call| call.split_once('(')?.1.strip_suffix(')'));
    let names: Vec<_> = signature.unwrap_or_default().split(", ").collect();
    let mut arguments = CallArguments::new();
    for (name, text) in given(inputs) {
        let is_json = names.contains(&format!("{name}{JSON}").as_str());
        let value = if is_json { RawValue::from_string(text.clone()) } else { to_raw_value(text) };
        let value =
            value.map_err(|error| Error::Invalid(format!("the input {name} is not JSON: {error}")))?;
        arguments.insert(name.clone(), value);
    }
    Ok(arguments)
}

/// The inputs that the host and people gave.
pub fn given(inputs: &Inputs) -> BTreeMap<&String, &String> {
    inputs.iter().filter(|(name, _)| *name != CALL_INPUT).collect()
}

/// The function that a run with these inputs belongs to.
pub fn function_of(inputs: &Inputs) -> &str {
    inputs.get(CALL_INPUT).and_then(|call| call.split('(').next()).unwrap_or_default()
}

/// Whether two calls' arguments differ at most in the order of their maps.
fn are_alike(one: &CallArguments, other: &CallArguments) -> bool {
    one.keys().eq(other.keys())
        && one.iter().all(|(name, value)| canonical(value.get()) == canonical(other[name].get()))
}

/// The inputs that a run started with.
pub async fn recorded(run: &Checkpoint) -> Result<Inputs, Error> {
    run.journal().values.load_data(run.state().setup.inputs.clone()).await
}

/// The inputs on record, if this is the call that a run started with and only the order of a map differs.
pub async fn as_recorded(
    ledger: &LedgerHandle,
    run: &str,
    function: &str,
    arguments: &CallArguments,
) -> Result<Option<Inputs>, Error> {
    let recorded = recorded(&Checkpoint::load(ledger, run).await?).await?;
    let is_same = recorded.get(CALL_INPUT) == inputs_of(function, arguments).get(CALL_INPUT)
        && are_alike(arguments, &arguments_of(&recorded)?);
    Ok(is_same.then_some(recorded))
}

/// The function that a run belongs to. It is empty for a run of anything else.
pub async fn function_in(run: &Checkpoint) -> Result<String, Error> {
    let call = run.state().setup.inputs.iter().filter(|input| input.name == CALL_INPUT);
    Ok(function_of(&run.journal().values.load_data(call.cloned().collect()).await?).to_owned())
}
