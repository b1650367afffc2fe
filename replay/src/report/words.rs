//! Text that users wrote, or that may quote them. All of it enters the page through here.

use crate::Labels;
use crate::labels::short;
use maud::{Markup, html};
use recoup_projector::StepPath;
use recoup_projector::display::harmless;

/// Text that can neither hide nor reorder what stands beside it.
///
/// Each text is made harmless by itself, so that a control sequence with no end cannot take markup with it.
pub fn text(words: &str) -> Markup {
    let words = harmless(words);
    html! { @if words.is_ascii() { (words) } @else { bdi dir="ltr" { (words) } } }
}

/// The rules' own words, in which backticks mark code.
pub fn prose(words: &str) -> Markup {
    html! {
        @for (place, part) in words.split('`').enumerate() {
            @if place % 2 == 1 { code { (text(part)) } } @else { (text(part)) }
        }
    }
}

/// A message as a block. Of a long one it shows the end, where errors tend to name their cause.
pub fn message(words: &str) -> Markup {
    const LONGEST: usize = 2000;
    let words = harmless(words);
    let words = words.trim();
    let cut = words.char_indices().nth_back(LONGEST - 1).map_or(0, |(cut, _)| cut);
    html! { @if !words.is_empty() { pre { @if cut > 0 { "…" } (words[cut..]) } } }
}

/// A step's path, with its holders in the background, and its item.
pub fn name(step: &StepPath, labels: &Labels) -> Markup {
    html! {
        span {
            @if let Some(parent) = step.parent() { span.quiet { (text(parent.as_str())) "/" } wbr; }
            (text(step.name()))
            @if let Some(item) = labels.item(step.as_str()) { " (" (text(&short(item))) ")" }
        }
    }
}
