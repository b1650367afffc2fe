//! What every request but `/healthz` goes through: the guard, and the headers and the form of its answer.

use crate::guard::{is_api, text};
use crate::problem::Problem;
use crate::{App, pages};
use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use recoup_common::text::Secrets;
use std::sync::Arc;

pub async fn receive(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let is_api = is_api(parts.uri.path());
    let mut response = match app.admit(&parts).await {
        Ok(visitor) => {
            visitor.map(|visitor| parts.extensions.insert(visitor));
            next.run(Request::from_parts(parts, body)).await
        }
        Err(problem) => problem.into_response(),
    };
    if response.status().as_u16() >= 400
        && text(response.headers(), header::CONTENT_TYPE) != Some(pages::HTML)
    {
        response = explained(response, is_api).await;
    }
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, pages::POLICY.clone());
    for (name, value) in [
        // With no referrer at all, a browser would not say which origin a form is from.
        (header::REFERRER_POLICY, "strict-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A problem of ours, or one that axum found, as a page or as the command's JSON.
async fn explained(response: Response, is_api: bool) -> Response {
    let (mut parts, body) = response.into_parts();
    let said = axum::body::to_bytes(body, crate::LARGEST_BODY).await.unwrap_or_default();
    let why = match parts.extensions.remove() {
        Some(Problem(_, why)) => why,
        None if said.is_empty() => parts.status.canonical_reason().unwrap_or_default().to_lowercase(),
        None => String::from_utf8_lossy(&said).into_owned(),
    };
    let why = Secrets::new([]).mask(&why);
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    if parts.status == StatusCode::UNAUTHORIZED {
        parts.headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if is_api {
        (parts, Json(serde_json::json!({ "error": why }))).into_response()
    } else {
        let page = pages::problem(parts.status, &why);
        (parts, page).into_response()
    }
}
