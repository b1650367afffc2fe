//! An axum service that issues refunds, in which people answer gates over HTTP.
//!
//! It listens on loopback only, and has no sign-in. Start it with `cargo run --example service`, then:
//!
//! ```sh
//! curl localhost:8712/refunds/order-7 --json '{"cents": 25000}'
//! curl localhost:8712/gates
//! curl localhost:8712/gates/order-7:1 --json '{"by": "ops", "reply": "approve"}'
//! curl localhost:8712/refunds/order-7
//! ```
//!
//! A refund that waits for a person holds no task. Whoever answers its gate drives it again.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use recoup::{
    AsyncLedger, AsyncRun, Error, Failure, Gate, GateId, Halt, Options, Refusal, Reply, RunReport, Stop,
};
use serde::Deserialize;
use tokio_util::task::TaskTracker;

async fn refund(run: AsyncRun) -> Result<String, Halt> {
    let read = async |cx: recoup::Context| match cx.input("cents").map(str::parse::<u64>) {
        Some(Ok(cents @ 1..)) => Ok(cents),
        _ => Err(Failure::data_gap(["cents"])),
    };
    let cents = run.step("amount").call(read).await?;
    if cents > 10_000 {
        run.approval("large", &format!("Refund {cents} cents?")).await?;
    }
    run.step("pay")
        .irreversible()
        .call(|cx| async move { Ok(format!("paid {cents} under key {}", cx.key())) })
        .await
}

#[derive(Clone)]
struct App {
    ledger: AsyncLedger,
    drivers: TaskTracker,
}

impl App {
    /// Drives on a task of its own, so that a client that hangs up loses no attempt.
    async fn drive(&self, id: String, options: Options) -> Result<Json<RunReport>, Problem> {
        let (ledger, run) = (self.ledger.clone(), id.clone());
        let driver = self.drivers.spawn(async move { ledger.drive(&run, options, refund).await });
        match driver.await.map_err(|error| Error::Host(error.into()))? {
            // The driver that it has will see any new answer.
            Ok(_) | Err(Error::Refused(Refusal::Driven(_))) => Ok(Json(self.ledger.status(&id).await?)),
            Err(error) => Err(error.into()),
        }
    }
}

#[derive(Deserialize)]
struct Order {
    cents: u64,
}

#[derive(Deserialize)]
struct Answer {
    by: String,
    reply: Words,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Words {
    Approve,
    Reject,
    Retry,
    Cents(u64),
}

async fn start(
    State(app): State<App>,
    Path(id): Path<String>,
    Json(order): Json<Order>,
) -> Result<Json<RunReport>, Problem> {
    app.drive(id, Options::default().inputs([("cents", order.cents.to_string())])).await
}

async fn status(State(app): State<App>, Path(id): Path<String>) -> Result<Json<RunReport>, Problem> {
    Ok(Json(app.ledger.status(&id).await?))
}

async fn inbox(State(app): State<App>) -> Result<Json<Vec<Gate>>, Problem> {
    Ok(Json(app.ledger.inbox().await?))
}

async fn answer(
    State(app): State<App>,
    Path(gate): Path<String>,
    Json(answer): Json<Answer>,
) -> Result<Json<RunReport>, Problem> {
    let gate: GateId = gate.parse().map_err(Error::from)?;
    let reply = match answer.reply {
        Words::Approve => Reply::approve(),
        Words::Reject => Reply::reject(),
        Words::Retry => Reply::retry(),
        Words::Cents(cents) => Reply::provide([("cents", cents.to_string())]),
    };
    app.ledger.respond(&gate, reply.by(answer.by)).await?;
    app.drive(gate.run.to_string(), Options::default()).await
}

struct Problem(Error);

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = match self.0 {
            Error::NoSuchRun(_) | Error::Refused(Refusal::NoSuchGate { .. }) => StatusCode::NOT_FOUND,
            Error::Refused(_) => StatusCode::CONFLICT,
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.0.to_string()).into_response()
    }
}

async fn serve(
    ledger: AsyncLedger,
    listener: tokio::net::TcpListener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let app = App { ledger: ledger.clone(), drivers: TaskTracker::new() };
    // Pick up what the last process left: runs that it died in, and those answered since.
    for run in ledger.unfinished().await?.into_iter().filter(|run| run.ready) {
        let ledger = ledger.clone();
        app.drivers.spawn(async move { ledger.drive(run.run.as_str(), Options::default(), refund).await });
    }
    let routes = Router::new()
        .route("/refunds/{id}", post(start).get(status))
        .route("/gates", get(inbox))
        .route("/gates/{gate}", post(answer));
    // Running attempts finish and no new one starts, so a deploy spends no budget.
    let stop = async move {
        shutdown.await;
        ledger.stop(Stop::Gracefully);
    };
    axum::serve(listener, routes.with_state(app.clone())).with_graceful_shutdown(stop).await?;
    app.drivers.close();
    app.drivers.wait().await;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let ledger =
        AsyncLedger::open(std::env::var_os("RECOUP_LEDGER").unwrap_or_else(|| ".recoup".into())).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:8712").await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    serve(ledger, listener, async { _ = tokio::signal::ctrl_c().await }).await
}

#[cfg(test)]
#[tokio::test]
async fn people_answer_gates_over_http() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let folder = tempfile::tempdir().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, (stop, stopped)) = (listener.local_addr().unwrap(), tokio::sync::oneshot::channel::<()>());
    let ledger = AsyncLedger::open(folder.path()).await.unwrap();
    let server = tokio::spawn(serve(ledger, listener, async { _ = stopped.await }));
    let exchanges = [
        ("POST /refunds/a", r#"{"cents": 0}"#, 200, "data-gap"),
        ("POST /gates/a:1", r#"{"by": "ops", "reply": "retry"}"#, 409, "the input would be unchanged"),
        ("POST /gates/a:1", r#"{"by": "ops", "reply": {"cents": 25000}}"#, 200, "parked"),
        ("GET /gates", "", 200, "Refund 25000 cents?"),
        ("POST /gates/a:3", r#"{"by": "ops", "reply": "approve"}"#, 404, "open: a:2"),
        ("POST /gates/a:2", r#"{"by": "ops", "reply": "approve"}"#, 200, "paid 25000"),
        ("POST /gates/a:2", r#"{"by": "lead", "reply": "reject"}"#, 409, "ops has answered"),
    ];
    for (request, body, status, text) in exchanges {
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        let headers =
            format!("Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")) && response.contains(text), "{response}");
    }
    drop(stop);
    server.await.unwrap().unwrap();
}
