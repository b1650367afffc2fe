//! What every request goes through: its limits and, but for `/healthz`, the guard and the form of its answer.

use crate::guard::{is_api, text};
use crate::problem::{Answer, Problem};
use crate::{App, pages};
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use recoup_common::text::Secrets;
use std::sync::Arc;
use std::time::Duration;

/// The most bytes in a request's body.
const LARGEST_BODY: usize = 1 << 20;
/// How long a request's head may take to arrive, and then its body.
const PATIENCE: Duration = Duration::from_secs(15);

/// axum's own loop would keep a silent connection open for ever.
pub async fn listen(mut listener: impl Listener, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    loop {
        let (stream, _) = listener.accept().await;
        tokio::spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone())));
    }
}

async fn whole(body: Body) -> Answer<Body> {
    match tokio::time::timeout(PATIENCE, to_bytes(body, LARGEST_BODY)).await {
        Ok(Ok(bytes)) => Ok(bytes.into()),
        Ok(Err(_)) => {
            Err(Problem(StatusCode::PAYLOAD_TOO_LARGE, "the body is cut short, or larger than 1 MiB".into()))
        }
        Err(_) => Err(Problem(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time".into())),
    }
}

pub async fn receive(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let asked = parts.uri.clone();
    let answer = async {
        if let Some(visitor) = app.admit(&parts).await? {
            parts.extensions.insert(visitor);
        }
        Answer::Ok(next.run(Request::from_parts(parts, whole(body).await?)).await)
    };
    let mut response = answer.await.into_response();
    if response.status().as_u16() >= 400
        && text(response.headers(), header::CONTENT_TYPE) != Some(pages::HTML)
    {
        response = explained(response, &asked).await;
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
async fn explained(response: Response, asked: &Uri) -> Response {
    let (mut parts, body) = response.into_parts();
    let said = to_bytes(body, LARGEST_BODY).await.unwrap_or_default();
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
    if is_api(asked.path()) {
        (parts, Json(serde_json::json!({ "error": why }))).into_response()
    } else {
        let page = pages::problem(parts.status, &why, asked);
        (parts, page).into_response()
    }
}
