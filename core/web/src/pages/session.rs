//! Signing in and out.

use super::Shared;
use crate::App;
use crate::guard::{Visitor, unknown};
use crate::problem::Answer;
use axum::extract::{Form, Path, State};
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use serde::Deserialize;

/// The pages that signing in leads on to. Any other address could be on another site, or hold a token.
fn is_a_destination(path: &str) -> bool {
    ["/gates/", "/runs", "/pools"].iter().any(|start| path.starts_with(start))
}

/// It stands in for the page that was `asked` for, and leads there.
pub fn form(asked: &Uri) -> Markup {
    let then = match asked.path() {
        "/sign-in" => asked.query(),
        path => Some(path),
    };
    let action = then
        .filter(|then| is_a_destination(then))
        .map_or("/sign-in".into(), |then| format!("/sign-in?{then}"));
    html! {
        main.narrow {
            h1 { "Sign in" }
            p { "Open the link that " code { "recoup serve" } " printed, or give a token from " code { "recoup token add" } "." }
            form.inline method="post" action=(action) {
                label { "Token" input type="password" name="token" required autocomplete="current-password"; }
                button.main { "Sign in" }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Credentials {
    token: String,
}

#[derive(Deserialize)]
pub struct Keyed {
    key: Option<String>,
}

/// The redirect takes the token out of the address bar.
async fn begin(app: &App, headers: &HeaderMap, token: &str, then: &str) -> Answer {
    app.holder(token).await?.ok_or_else(unknown)?;
    Ok(([(header::SET_COOKIE, app.cookie(headers, Some(token))?)], Redirect::to(then)).into_response())
}

pub async fn with_a_link(State(app): Shared, headers: HeaderMap, Path(token): Path<String>) -> Answer {
    begin(&app, &headers, &token, "/").await
}

pub async fn with_a_form(
    State(app): Shared,
    headers: HeaderMap,
    asked: Uri,
    Form(given): Form<Credentials>,
) -> Answer {
    let then = asked.query().filter(|then| is_a_destination(then)).unwrap_or("/");
    begin(&app, &headers, given.token.trim(), then).await
}

pub async fn end(
    State(app): Shared,
    visitor: Visitor,
    headers: HeaderMap,
    Form(form): Form<Keyed>,
) -> Answer {
    visitor.check_form(form.key.as_deref())?;
    Ok(([(header::SET_COOKIE, app.cookie(&headers, None)?)], Redirect::to("/")).into_response())
}
