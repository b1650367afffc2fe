//! The JSON API. `openapi.json` describes it, and its documents are the command's own.

use crate::App;
use crate::actions::Words;
use crate::guard::Visitor;
use crate::problem::{Answer, Problem};
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use recoup_ledger::access::Role;
use recoup_ledger::pools::PoolReport;
use recoup_ledger::successor::Successor;
use recoup_ledger::{Checkpoint, Gate, RunReport, Summary, runs};
use recoup_projector::{GateId, Status};
use recoup_workflow::Rerun;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::sync::Arc;

/// The most entries in one answer.
const MOST: usize = 100;

type Shared = State<Arc<App>>;

pub fn routes() -> Router<Arc<App>> {
    let description = ([(header::CONTENT_TYPE, "application/json")], include_str!("../openapi.json"));
    Router::new()
        .route("/openapi.json", get(async move |_: Visitor| description.into_response()))
        .route("/gates", get(gates))
        .route("/gates/{gate}", get(gate))
        .route("/gates/{gate}/response", post(respond))
        .route("/runs", get(list))
        .route("/runs/{run}", get(status))
        .route("/runs/{run}/cancel", post(cancel))
        .route("/runs/{run}/rerun", post(rerun))
        .route("/runs/{run}/messages/{topic}", post(send))
        .route("/pools", get(pools))
}

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    offset: u32,
    limit: Option<usize>,
    status: Option<Status>,
}

impl Listing {
    fn limit(&self) -> Answer<usize> {
        let limit = Some(self.limit.unwrap_or(MOST)).filter(|limit| (1..=MOST).contains(limit));
        limit.ok_or_else(|| Problem::bad(format!("a limit is from 1 to {MOST}")))
    }
}

async fn gates(
    State(app): Shared,
    visitor: Visitor,
    Query(listing): Query<Listing>,
) -> Answer<Json<Vec<Gate>>> {
    visitor.needs(Role::View)?;
    let (offset, limit) = (listing.offset as usize, listing.limit()?);
    let index = app.index().await?;
    let ids: Vec<_> =
        index.cards_in_order().into_iter().skip(offset).take(limit).map(|card| card.id.clone()).collect();
    drop(index);
    let mut gates = Vec::new();
    for ids in ids.chunk_by(|one, other| one.run == other.run) {
        let run = Checkpoint::load(app.host.ledger(), ids[0].run.as_str()).await?;
        let mut numbers = run.state().open_gates();
        numbers.retain(|number| ids.iter().any(|id| id.number == *number));
        gates.extend(run.describe(numbers).await?);
    }
    Ok(Json(gates))
}

async fn gate(State(app): Shared, visitor: Visitor, Path(gate): Path<String>) -> Answer<Json<Gate>> {
    visitor.needs(Role::View)?;
    let id: GateId = gate.parse()?;
    let gate = Checkpoint::load(app.host.ledger(), id.run.as_str()).await?.gate(id.number).await?;
    gate.map(Json).ok_or_else(|| Problem::absent(format!("{id} is not an open gate")))
}

async fn respond(
    State(app): Shared,
    visitor: Visitor,
    Path(gate): Path<String>,
    Json(words): Json<Words>,
) -> Answer<Json<Value>> {
    let gate: GateId = gate.parse()?;
    let result = if app.respond(&visitor, &gate, &words).await?.repeated { "repeated" } else { "taken" };
    Ok(Json(json!({ "responses": [{ "gate": gate, "response": words.response, "result": result }] })))
}

async fn list(
    State(app): Shared,
    visitor: Visitor,
    Query(listing): Query<Listing>,
) -> Answer<Json<Vec<Value>>> {
    visitor.needs(Role::View)?;
    let (_, runs) =
        app.index().await?.runs(listing.status, "", listing.offset as usize, listing.limit()?).await?;
    Ok(Json(runs.iter().map(Summary::json).collect()))
}

async fn status(State(app): Shared, visitor: Visitor, Path(run): Path<String>) -> Answer<Json<RunReport>> {
    visitor.needs(Role::View)?;
    let run = Checkpoint::load(app.host.ledger(), &run).await?;
    Ok(Json(masked_report(&run, visitor.holder.may(Role::Admin)).await?))
}

/// Artifacts are stored as they are, and may hold secrets from a driver's environment that this process cannot know.
async fn masked_report(run: &Checkpoint, with_artifacts: bool) -> Answer<RunReport> {
    let mut report = run.report(with_artifacts).await?;
    let secrets = run.journal().secrets().await?;
    for step in &mut report.steps {
        step.artifact = secrets.artifact(&step.artifact).unwrap_or(std::mem::take(&mut step.artifact));
    }
    Ok(report)
}

async fn cancel(State(app): Shared, visitor: Visitor, Path(run): Path<String>) -> Answer<Json<RunReport>> {
    Ok(Json(app.cancel(&visitor, &run).await?.report(false).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    from: Option<String>,
    id: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

async fn rerun(
    State(app): Shared,
    visitor: Visitor,
    Path(run): Path<String>,
    Json(order): Json<Order>,
) -> Answer<Json<Successor>> {
    let Order { from, id, dry_run } = order;
    Ok(Json(app.rerun(&visitor, &run, Rerun { from, id, dry_run, ..Rerun::default() }).await?))
}

#[derive(Deserialize)]
struct Keyed {
    key: Option<String>,
}

async fn send(
    State(app): Shared,
    visitor: Visitor,
    Path((run, topic)): Path<(String, String)>,
    Query(Keyed { key }): Query<Keyed>,
    Json(value): Json<Box<RawValue>>,
) -> Answer<Json<Value>> {
    visitor.needs(Role::Send)?;
    let is_new = runs::send(app.host.ledger(), &run, &topic, &value.into(), key.as_deref()).await?;
    Ok(Json(json!({ "run": run, "topic": topic, "result": if is_new { "sent" } else { "repeated" } })))
}

async fn pools(State(app): Shared, visitor: Visitor) -> Answer<Json<Vec<PoolReport>>> {
    visitor.needs(Role::View)?;
    Ok(Json(app.host.pools().await?))
}
