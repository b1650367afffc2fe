//! A response, from the words of a command line.

use super::args::{Extras, pair};
use crate::{Artifact, Error, LARGEST_VALUE, Reply};
use std::io::Read;

fn invalid<T>(why: impl Into<String>) -> Result<T, Error> {
    Err(Error::Invalid(why.into()))
}

fn read_file(word: &str) -> Result<(String, String), Error> {
    let (name, path) = pair(word, "--file")?;
    let mut bytes = Vec::new();
    let read = std::fs::File::open(&path)
        .and_then(|file| file.take(LARGEST_VALUE as u64 + 1).read_to_end(&mut bytes));
    read.or_else(|error| invalid(format!("cannot read {path}: {error}")))?;
    recoup_ledger::check_size(&path, bytes.len())?;
    let text =
        String::from_utf8(bytes).or_else(|error| invalid(format!("{path} must be UTF-8 text: {error}")))?;
    Ok((name, text.trim_start_matches('\u{feff}').to_owned()))
}

/// The data in `NAME=VALUE` words, which follow `flag`, and in files.
fn data(words: &[String], flag: &str, files: &[String]) -> Result<Vec<(String, String)>, Error> {
    words.iter().map(|word| pair(word, flag)).chain(files.iter().map(|word| read_file(word))).collect()
}

pub fn reply(response: &str, values: &[String], extras: &Extras) -> Result<Reply, Error> {
    let Extras { files, provide, instruct } = extras;
    if !matches!(response, "provide" | "fixed") && !files.is_empty() {
        return invalid("--file goes with provide or fixed");
    }
    if response != "fixed" && (!provide.is_empty() || instruct.is_some()) {
        return invalid("--provide and --instruct go with fixed");
    }
    Ok(match (response, values) {
        ("provide", _) => Reply::provide(data(values, "provide", files)?),
        ("instruct", _) => Reply::instruct(values.join(" ")),
        ("fixed", _) => {
            let fixed = Reply::fixed(values.join(" ")).with_data(data(provide, "--provide", files)?);
            match instruct {
                Some(text) => fixed.with_instruction(text),
                None => fixed,
            }
        }
        ("confirm", []) => Reply::confirm(Artifact::Null),
        ("confirm", _) => Reply::confirm(Artifact::Text(values.join(" ").into())),
        ("grant", [amount]) => Reply::grant(amount.parse()?),
        ("grant", _) => return invalid("grant takes one amount: the new cost limit"),
        ("retry", []) => Reply::retry(),
        ("accept-gap", []) => Reply::accept_gap(),
        ("approve", []) => Reply::approve(),
        ("decline", []) => Reply::decline(),
        ("reject", []) => Reply::reject(),
        _ => return invalid(format!("{response} takes no value; give a reason with --note")),
    })
}
