//! What a gate shows, as a person reads it: a diff as a diff, JSON as a table, and long text in parts.

use super::{pager, words};
use maud::{Markup, html};
use recoup_common::json;
use recoup_ledger::Shown;
use recoup_projector::display::harmless;
use serde_json::value::RawValue;

/// About how many bytes of a gate's values one page has.
const ON_A_PAGE: usize = 32 << 10;
const LINES_ON_A_PAGE: usize = 500;
const LONGEST_CELL: usize = 200;
const DEEPEST_TABLE: u32 = 3;

/// Some of a part's text.
struct Piece<'a> {
    part: &'a Shown,
    text: &'a str,
}

impl Piece<'_> {
    fn is_whole(&self) -> bool {
        self.text.len() == self.part.text.len()
    }

    fn is_short(&self) -> bool {
        let is_one_line = self.text.len() <= LONGEST_CELL && !self.text.trim_end().contains('\n');
        self.is_whole() && is_one_line && !self.text.starts_with(['[', '{'])
    }

    fn render(&self) -> Markup {
        let json = serde_json::from_str::<&RawValue>(self.text).ok().filter(|_| self.is_whole());
        html! {
            h2 { (words(&self.part.name)) }
            @if self.part.is_a_diff() {
                pre.diff { @for line in harmless(self.text).lines() { (diff_line(line)) } }
            } @else if let Some(json) = json {
                div.wide { (table(json, DEEPEST_TABLE)) }
            } @else {
                pre { (harmless(self.text.trim_end())) }
            }
        }
    }
}

/// One page of the parts. `base` is the address of another, up to its number.
pub fn parts(parts: &[Shown], page: usize, base: &str) -> Markup {
    let pages = paginate(parts);
    let pieces = pages.get(page).map_or(&[][..], Vec::as_slice);
    html! {
        @for alike in pieces.chunk_by(|one, other| one.is_short() && other.is_short()) {
            @if alike[0].is_short() {
                table.plain { @for it in alike { tr { th scope="row" { (words(&it.part.name)) } td { (words(it.text.trim_end())) } } } }
            } @else {
                (alike[0].render())
            }
        }
        (pager(base, page, pages.len()))
    }
}

fn paginate(parts: &[Shown]) -> Vec<Vec<Piece<'_>>> {
    let mut pages = vec![Vec::new()];
    let mut used = 0;
    for part in parts {
        let mut rest = part.text.as_str();
        loop {
            let (text, after) = rest.split_at(first_piece(rest));
            if used >= ON_A_PAGE {
                pages.push(Vec::new());
                used = 0;
            }
            // An empty part takes room too.
            used += if after.is_empty() { text.len() + LONGEST_CELL } else { ON_A_PAGE };
            pages.last_mut().expect("there is a page").push(Piece { part, text });
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
    }
    pages
}

/// It ends with a line, if there is one that fits.
fn first_piece(text: &str) -> usize {
    let lines: usize = text.split_inclusive('\n').take(LINES_ON_A_PAGE).map(str::len).sum();
    let text = &text[..lines];
    let Some((end, _)) = text.char_indices().find(|(place, _)| *place >= ON_A_PAGE) else {
        return text.len();
    };
    text[..end].rfind('\n').map_or(end, |newline| newline + 1)
}

fn diff_line(line: &str) -> Markup {
    let is_a_heading = ["diff ", "index ", "--- ", "+++ ", "@@"].iter().any(|start| line.starts_with(start));
    html! {
        @if is_a_heading { span.quiet { (line) } }
        @else if line.starts_with('+') { ins { (line) } }
        @else if line.starts_with('-') { del { (line) } }
        @else { span { (line) } }
    }
}

/// A list of objects with the same fields has a column for each.
fn table(value: &RawValue, depth: u32) -> Markup {
    let text = || words(&recoup_common::Artifact::Json(value.to_owned()).text());
    let Some(depth) = depth.checked_sub(1) else { return text() };
    if let Some(fields) = json::fields(value.get()).ok().filter(|fields| !fields.is_empty()) {
        return html! {
            table.plain { @for (name, value) in fields { tr { th scope="row" { (words(&name)) } td { (table(value, depth)) } } } }
        };
    }
    let items: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
    let rows: Vec<_> = items.iter().map(|item| json::fields(item.get()).unwrap_or_default()).collect();
    let Some(first) = rows.first() else { return text() };
    let names = |row: &[(String, &RawValue)]| row.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>();
    html! {
        table.plain {
            @if !first.is_empty() && rows.iter().all(|row| names(row) == names(first)) {
                tr { @for name in names(first) { th scope="col" { (words(&name)) } } }
                @for row in &rows { tr { @for (_, value) in row { td { (table(value, depth)) } } } }
            } @else {
                @for item in items { tr { td { (table(item, depth)) } } }
            }
        }
    }
}
