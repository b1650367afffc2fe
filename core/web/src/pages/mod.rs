//! The pages. All text passes through `html!`, which escapes it, and users' text through [`words`] as well.

mod answering;
mod forms;
mod gate;
mod inbox;
mod pools;
mod run;
mod runs;
mod session;
mod values;

use crate::App;
use crate::guard::Visitor;
use axum::Router;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::response::Html;
use axum::routing::{get, post};
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use recoup_projector::display::harmless;
use recoup_projector::{Span, StepPath, Time};
use sha2::{Digest, Sha256};
use std::sync::{Arc, LazyLock};

pub const HTML: &str = "text/html; charset=utf-8";

/// How many entries a page of a list has.
const ON_A_PAGE: usize = 50;

const SCRIPT: &str = include_str!("live.js");
static STYLE: LazyLock<String> =
    LazyLock::new(|| harmless(&[recoup_replay::STYLE, include_str!("style.css")].concat()));

/// Only this server's own style and script run, and nothing is fetched from anywhere else.
pub static POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; connect-src 'self'; img-src data:; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        hash(&STYLE),
        hash(&harmless(SCRIPT))
    );
    policy.try_into().expect("the policy is ASCII")
});

type Page = Html<String>;
type Shared = axum::extract::State<Arc<App>>;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(inbox::page))
        .route("/gates/{gate}", get(gate::page).post(answering::answer))
        .route("/link/{run}/{secret}", get(gate::page).post(answering::answer))
        .route("/runs", get(runs::page))
        .route("/runs/{run}", get(run::page).post(run::change))
        .route("/runs/{run}/logs", get(run::logs))
        .route("/pools", get(pools::page))
        .route("/sign-in", post(session::with_a_form))
        .route("/sign-in/{token}", get(session::with_a_link))
        .route("/sign-out", post(session::end))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It has forms, so nothing may change it while it is open.
    Still,
    /// It keeps itself up to date.
    Live,
}

fn frame(title: &str, visitor: Option<&Visitor>, kind: Kind, content: Markup) -> Page {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="robots" content="noindex";
                title { (harmless(title)) " · recoup" }
                link rel="icon" href="data:,";
                style { (PreEscaped(&*STYLE)) }
                @if kind == Kind::Live { noscript { meta http-equiv="refresh" content="15"; } }
            }
            body.served {
                @if let Some(visitor) = visitor.filter(|visitor| visitor.holder.gate().is_none()) { (bar(visitor)) }
                div #content { (content) }
                @if kind == Kind::Live { script { (PreEscaped(harmless(SCRIPT))) } }
            }
        }
    };
    Html(page.into_string())
}

fn bar(visitor: &Visitor) -> Markup {
    html! {
        nav.bar aria-label="Pages" {
            a href="/" { "Inbox" } a href="/runs" { "Runs" } a href="/pools" { "Pools" }
            form method="post" action="/sign-out" {
                (forms::hidden("key", &visitor.form_key))
                span.quiet { (words(&visitor.holder.name)) } button.link { "Sign out" }
            }
        }
    }
}

pub fn problem(status: StatusCode, why: &str, asked: &Uri) -> Page {
    if status == StatusCode::UNAUTHORIZED {
        return frame("Sign in", None, Kind::Still, session::form(asked));
    }
    let title = status.canonical_reason().unwrap_or_default();
    frame(title, None, Kind::Still, html! { main { h1 { (title) } p { (words(&sentence(why))) } } })
}

/// Users' text, which can neither hide anything nor turn round what stands beside it.
fn words(text: &str) -> Markup {
    html! { bdi { (harmless(text)) } }
}

/// A message as the start of a paragraph. One that begins with a name keeps its case.
fn sentence(text: &str) -> String {
    let is_a_word = text.split(' ').next().is_some_and(|first| first.chars().all(|c| c.is_ascii_lowercase()));
    let (first, rest) = text.split_at(usize::from(is_a_word && !text.is_empty()));
    format!("{}{rest}.", first.to_uppercase())
}

fn step(path: &StepPath, item: Option<&str>) -> Markup {
    html! { (words(path.as_str())) @if let Some(item) = item { " " var { (words(item)) } } }
}

/// A length of time, in its largest unit.
fn roughly(span: Span) -> String {
    let minutes = span.0 / 60_000;
    match minutes {
        0 => "under a minute".into(),
        1..120 => format!("{minutes} min"),
        120..2880 => format!("{} h", minutes / 60),
        _ => format!("{} days", (minutes + 720) / 1440),
    }
}

fn ago(then: Time, now: Time) -> String {
    format!("{} ago", roughly(now - then))
}

/// Links to the pages beside this one, which is counted from 0. `base` ends where the number goes.
fn pager(base: &str, page: usize, pages: usize) -> Markup {
    html! {
        @if pages > 1 {
            nav.pager aria-label="More" {
                @if page > 0 { a href={ (base) (page - 1) } rel="prev" { "Previous" } }
                span.quiet { (page.saturating_add(1)) " of " (pages) }
                @if page.saturating_add(1) < pages { a href={ (base) (page + 1) } rel="next" { "Next" } }
            }
        }
    }
}

#[derive(serde::Deserialize)]
struct Paged {
    #[serde(default)]
    page: usize,
}
