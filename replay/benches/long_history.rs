//! How the time of a replay and of a report grows with a history's length.
//!
//! `cargo bench -p recoup-replay --features report` leaves each export and its page in `target/tmp`.

use recoup_projector::*;
use recoup_replay::{History, Subject, write_export};
use recoup_testkit::builders::*;
use rustix::time::{ClockId, clock_gettime};

/// A host that only records, at a second a command. The test kit's `Scenario` copies the state for each one.
struct Host {
    state: State,
    history: History,
    events: usize,
}

impl Host {
    fn new() -> Self {
        let run: RunId = "long".parse().unwrap();
        let history = History { run: run.clone(), commits: Vec::new() };
        let mut host = Self { state: State::new(run.clone()), history, events: 0 };
        let budget = Budget { attempts: 1, generations: 1, timeout: Span::days(365), ..Budget::default() };
        host.send(Command::Start { run, setup: Setup { budget, ..Setup::default() } });
        host.drive();
        host
    }

    fn send(&mut self, command: Command) {
        let at = self.state.now + Span::seconds(1);
        let events = advance(&mut self.state, &command, at).unwrap();
        self.events += events.len();
        self.history.commits.push(Commit::new(at, command, events));
    }

    fn drive(&mut self) {
        self.send(Command::Drive { lease: "host".parse().unwrap(), dead: self.state.driver.clone() });
    }

    fn begin(&mut self, step: &str, spec: Spec) -> Ticket {
        let driver = self.state.drivers;
        let step = path(step);
        self.send(Command::Begin {
            driver,
            step: step.clone(),
            spec,
            inputs: Digest::default(),
            gaps: Vec::new(),
            arguments: None,
            folder: None,
            admission: None,
            recalls: 0,
        });
        Ticket { driver, attempt: self.state.steps[&step].used, step, iteration: 1 }
    }

    fn passes(&mut self, step: &str, spec: Spec) {
        let ticket = self.begin(step, spec);
        self.send(Command::Complete {
            ticket,
            artifact: None,
            cost: Some(cost("0.01")),
            committed: false,
            late: None,
        });
    }

    fn fails(&mut self, step: &str, round: usize) {
        let ticket = self.begin(step, Spec::default());
        self.send(Command::Fail {
            ticket,
            failure: transient(&format!("failure {round}")),
            cost: None,
            late: None,
        });
    }

    /// Answers the latest gate, and resumes under a new driver.
    fn answer(&mut self, response: Response) {
        let answer = Answer { response, by: "ops".into(), note: None, proof: Proof::Claim };
        self.send(Command::Respond { gate: self.state.gates.size() as u32, answer });
        self.drive();
    }
}

/// A name, and what happens in each round until the history is long enough.
type Shape = (&'static str, fn(&mut Host, usize));

const SHAPES: [Shape; 6] = [
    ("steps", |host, round| host.passes(&format!("s{round}"), undoable(Spec::default()))),
    ("approvals", |host, round| {
        host.begin(&format!("s{round}"), approval());
        host.answer(Response::Approve);
    }),
    ("retries", |host, round| {
        host.fails("step", round);
        host.answer(Response::Retry);
    }),
    ("instructions", |host, round| {
        host.fails("step", round);
        let text = round.to_string();
        host.answer(if round % 2 == 0 { instruct(&text) } else { provide("data", &text) });
    }),
    ("generations", |host, round| {
        host.begin("flow", spec(Kind::Workflow));
        host.fails("flow/step", round);
        host.answer(instruct(&round.to_string()));
    }),
    ("compensations", |host, round| host.passes(&format!("s{round}"), undoable(Spec::default()))),
];

fn export((name, round): Shape, events: usize) -> Vec<u8> {
    let mut host = Host::new();
    let mut file = Vec::new();
    // Undoing a step adds two events to its four.
    let undone = name == "compensations";
    for number in 0.. {
        if host.events + if undone { 2 * number } else { 0 } >= events {
            break;
        }
        round(&mut host, number);
    }
    if undone {
        host.begin("ship", approval());
        host.answer(Response::Reject);
        while host.state.next_undo().is_some() {
            host.send(Command::Compensate { driver: host.state.drivers });
            host.send(Command::Compensated { driver: host.state.drivers, error: None });
        }
    }
    write_export(&host.history, &mut file).unwrap();
    file
}

/// The least processor time of five calls, in milliseconds. Other work disturbs it less than the clock's.
fn time<T>(mut work: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let began = clock_gettime(ClockId::ThreadCPUTime);
        std::hint::black_box(work());
        let took = clock_gettime(ClockId::ThreadCPUTime) - began;
        took.tv_sec as f64 * 1e3 + took.tv_nsec as f64 / 1e6
    };
    (0..5).map(once).fold(f64::INFINITY, f64::min)
}

fn main() {
    println!("{:14} {:>7} {:>10} {:>10} {:>8}", "history", "events", "replay ms", "report ms", "page kB");
    for shape @ (name, _) in SHAPES {
        for events in [10_000, 100_000] {
            let file = export(shape, events);
            let replay = time(|| recoup_replay::read_export(file.as_slice()).unwrap().replay().unwrap());
            let mut page = String::new();
            let report = time(|| page = Subject::read(file.as_slice()).unwrap().report().unwrap());
            println!("{name:14} {events:7} {replay:10.0} {report:10.0} {:8}", page.len() / 1000);
            let place = format!("{}/{name}-{events}", env!("CARGO_TARGET_TMPDIR"));
            std::fs::write(format!("{place}.jsonl"), file).unwrap();
            std::fs::write(format!("{place}.html"), page).unwrap();
        }
    }
}
