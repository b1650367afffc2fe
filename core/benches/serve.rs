//! The server among 100,000 runs and 10,000 open gates: its pages, its memory, and what it costs a driver when idle.
//!
//! `cargo bench --bench serve`. Each run that is not at a gate has spent from a pool.

use futures_util::{StreamExt, stream};
use recoup::{AsyncLedger, AsyncRun, Budget, Cost, Pool};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

const RUNS: usize = 100_000;
const GATES: usize = 10_000;
const LOOKS: usize = 21;
const STEPS: usize = 3000;
const ROUNDS: usize = 5;

struct Server {
    process: Child,
    address: String,
    token: String,
}

impl Server {
    fn start(ledger: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_recoup"));
        command.args(["serve", "--listen", "127.0.0.1:0", "--ledger"]).arg(ledger);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("it starts");
        let mut link = String::new();
        BufReader::new(process.stdout.take().expect("a pipe"))
            .read_line(&mut link)
            .expect("it prints its link");
        let (address, token) =
            link.trim().trim_start_matches("http://").split_once("/sign-in/").expect("a link");
        Self { process, address: address.into(), token: token.into() }
    }

    /// The milliseconds that a page takes, on a connection of its own.
    fn look(&self, path: &str) -> f64 {
        let Self { address, token, .. } = self;
        let port = address.rsplit(':').next().expect("a port");
        let began = Instant::now();
        let mut line = TcpStream::connect(address).expect("it listens");
        let request =
            format!("GET {path} HTTP/1.0\r\nHost: {address}\r\nCookie: recoup{port}={token}\r\n\r\n");
        line.write_all(request.as_bytes()).expect("it reads");
        let mut page = String::new();
        line.read_to_string(&mut page).expect("it answers");
        assert!(page.starts_with("HTTP/1.0 200"), "{path}: {page:.40}");
        began.elapsed().as_secs_f64() * 1000.0
    }

    fn megabytes(&self, name: &str) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).expect("this is Linux");
        let line = status.lines().find_map(|line| line.strip_prefix(name)).expect("the field is there");
        line.trim().trim_end_matches(" kB").parse::<f64>().expect("a number") * 1024e-6
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

async fn fill(ledger: &AsyncLedger) {
    let run = async |number: usize| {
        let body = move |run: AsyncRun| async move {
            if number.is_multiple_of(RUNS / GATES) {
                run.approval_of("check", "Pay this invoice?", &number).await?;
            }
            let pay = run.step("pay").cost(Cost(1)).pool(Pool::new("payments").cost(Cost(u64::MAX / 2)));
            pay.call(|cx| async move {
                cx.add_cost(Cost(1));
                Ok(number)
            })
            .await
        };
        ledger.drive(&format!("invoice-{number}"), Budget::default(), body).await.expect("it runs");
    };
    stream::iter(0..RUNS).map(run).buffer_unordered(256).count().await;
}

/// The steps that one run makes in a second.
async fn pace(ledger: &AsyncLedger, id: String) -> f64 {
    let began = Instant::now();
    let chain = |run: AsyncRun| async move {
        for number in 0..STEPS {
            run.step(format!("s{number}")).call(|_| async { Ok(()) }).await?;
        }
        Ok(())
    };
    ledger.drive(&id, Budget::default(), chain).await.expect("it runs");
    STEPS as f64 / began.elapsed().as_secs_f64()
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

#[tokio::main]
async fn main() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("there is room");
    fill(&AsyncLedger::open(folder.path()).await.expect("it opens")).await;
    let began = Instant::now();
    let server = Server::start(folder.path());
    println!("it starts in {:.1} s", began.elapsed().as_secs_f64());
    let runs = ["/runs", "/runs?status=parked&id=7", "/runs/invoice-500", "/runs/invoice-500/logs"];
    for path in ["/", "/?page=150", "/gates/invoice-500:1", "/pools"].into_iter().chain(runs) {
        let times: Vec<_> = (0..LOOKS).map(|_| server.look(path)).collect();
        let longest = times.iter().copied().fold(0.0, f64::max);
        println!("{path}: median {:.1} ms, longest {longest:.1} ms", median(times));
    }
    println!(
        "memory: {:.0} MB, {:.0} MB at the peak",
        server.megabytes("VmRSS:"),
        server.megabytes("VmHWM:")
    );
    drop(server);
    let mut ratios = Vec::new();
    let ledger = AsyncLedger::open(folder.path()).await.expect("it opens");
    for round in 0..ROUNDS {
        pace(&ledger, format!("warm-{round}")).await;
        let alone = pace(&ledger, format!("alone-{round}")).await;
        let server = Server::start(folder.path());
        pace(&ledger, format!("first-{round}")).await;
        ratios.push(pace(&ledger, format!("beside-{round}")).await / alone);
        if round == 0 {
            println!("the first page after another process has written: {:.0} ms", server.look("/"));
        }
    }
    println!(
        "beside an idle server, a driver keeps {:.2} of its pace (each round: {ratios:.2?})",
        median(ratios.clone())
    );
}
