//! A branch's name, with `{run}` and `{item}` filled in.

use crate::git::{git, output};
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::StepPath;
use std::collections::HashSet;
use std::path::Path;

/// In a branch's name, this stands for the item of a fan-out.
pub const ITEM: &str = "{item}";
const RUN: &str = "{run}";
/// A part of a name is a file's name, which has at most 255 bytes.
const LONGEST_ITEM: usize = 50;

/// Says what is wrong with a name, whatever is filled in.
pub fn check(template: &str) -> Result<(), String> {
    let name = template.replace(ITEM, "x").replace(RUN, "x");
    if name.contains(['{', '}']) {
        return Err(format!("only {ITEM} and {RUN} can be filled in, in the branch {template:?}"));
    }
    let is_valid =
        output(&mut git(Path::new("/"), &["check-ref-format", &format!("refs/heads/{name}")])).is_ok();
    if !is_valid || name.starts_with('-') || name == "HEAD" {
        return Err(format!("git does not take {template:?} as the name of a branch"));
    }
    Ok(())
}

pub(crate) async fn fill(template: &str, checkpoint: &Checkpoint, path: &StepPath) -> Result<String, Error> {
    let name = template.replace(RUN, &safe(checkpoint.state().origin().as_str(), usize::MAX));
    if !name.contains(ITEM) {
        return Ok(name);
    }
    let mut parts = Vec::new();
    for holder in std::iter::once(path.clone()).chain(path.ancestors()).collect::<Vec<_>>() {
        if checkpoint.state().listed(&holder).is_some() {
            parts.insert(0, of_item(checkpoint, &holder).await?);
        }
    }
    if parts.is_empty() {
        return Err(Error::Invalid(format!(
            "the branch of {path} names {ITEM}, and it is under no `foreach`"
        )));
    }
    Ok(name.replace(ITEM, &parts.join("-")))
}

/// Two items can read alike once they are made safe. The later one then also has its number.
async fn of_item(checkpoint: &Checkpoint, item: &StepPath) -> Result<String, Error> {
    let group = item.parent().expect("an item has a group");
    let outer = checkpoint.item(&group).await?.unwrap_or_default();
    let mut taken = HashSet::new();
    let mut name = String::new();
    for number in 1..=item.name().parse().expect("an item is named by its number") {
        let Some(label) = checkpoint.item(&group.item(number)).await? else { continue };
        name = safe(label.strip_prefix(&outer).unwrap_or(&label), LONGEST_ITEM);
        // Some file systems take two names that differ in case for one.
        while !taken.insert(name.to_lowercase()) {
            name = format!("{name}-{number}");
        }
    }
    Ok(name)
}

/// Letters and digits of any script, `_`, and a `.` between two of them. Whatever else lies between is one `-`.
fn safe(text: &str, longest: usize) -> String {
    let words =
        text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').flat_map(|word| word.split(".."));
    let words: Vec<_> = words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(longest).collect();
    match name.trim_end_matches(['.', '-']).replace(".lock", "-lock") {
        name if name.is_empty() => "item".to_owned(),
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_made_a_name_that_git_takes() {
        let texts =
            ["T-12", "Fix: the ../login~ page?", "-rf", "v1.2.lock", "...", "@{1}", "été/日本", "a...b"];
        let names = texts.map(|text| safe(text, LONGEST_ITEM));
        assert_eq!(names, ["T-12", "Fix-the-login-page", "rf", "v1.2-lock", "item", "1", "été-日本", "a-b"]);
        assert!(names.iter().all(|name| check(name).is_ok()));
        assert!(["a b", "a..b", "-a", "HEAD", "fix/{ticket}", ""].iter().all(|name| check(name).is_err()));
    }
}
