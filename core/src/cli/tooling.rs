//! `completions` and `schema`: what shells and editors need to know.

use super::args::{Args, FileKind};
use super::{Exit, Finish, output};
use clap::CommandFactory;
use recoup_common::text::schema::of_file;
use recoup_engines::cards;
use recoup_workflow::keys;
use serde_json::{Value, json};

pub fn completions(shell: clap_complete::Shell) -> Finish {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "recoup", &mut script);
    output::write(|out| out.write_all(&script)).map(|()| Exit::Done)
}

pub fn schema(kind: FileKind) -> Finish {
    let schema = match kind {
        FileKind::Workflow => workflow(),
        FileKind::Engines => {
            let mut schema = of_file("A recoup cards file", cards::FILE);
            schema["properties"]["engine"]["additionalProperties"]["oneOf"] =
                json!([{ "required": ["door"] }, { "required": ["run"] }]);
            schema
        }
    };
    output::json(&schema).map(|()| Exit::Done)
}

fn workflow() -> Value {
    let mut schema = of_file("A recoup workflow file", keys::FILE);
    let step = &mut schema["properties"]["step"]["items"];
    let only = |(kind, takes): &(&'static str, &[&str])| {
        (*kind, json!({ "propertyNames": { "enum": ([&keys::EVERY_KIND[..], &[kind], *takes].concat()) } }))
    };
    step["required"] = json!(["name"]);
    step["anyOf"] = keys::KINDS.iter().map(|(kind, _)| json!({ "required": [kind] })).collect();
    step["dependencies"] = keys::KINDS.iter().map(only).collect();
    step["dependencies"]["engine"]["required"] = json!(["brief"]);
    schema["required"] = json!(["step"]);
    schema
}
