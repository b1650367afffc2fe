//! What a binding holds, and the requests that each kind of handle takes.

use crate::events::Events;
use crate::exchange::{Exchange, Finished, Next, json};
use crate::fault::Fault;
use crate::fork;
use crate::job::{CardOptions, EngineSet, JobOptions};
use crate::ledger::{LedgerRequest, salt};
use crate::operation::{Operation, WhenCancelled};
use crate::options::cost;
use crate::rig::RigRequest;
use crate::run::{RunCall, RunExchanges};
use crate::step::{Approval, StepCall, StepOptions, WaitCall};
use crate::task::{Fact, Iteration, Served, Subject, Task, TaskReport};
use crate::worker;
use recoup::testing::Rig;
use recoup_engines::Engines;
use recoup_engines::cleanup::ThisMachine;
use recoup_host::{Host, Shift};
use recoup_ledger::{Gates, LedgerHandle, Stop};
use recoup_projector::Label;
use serde::Deserialize;
use serde_json::from_str;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// A ledger, a set of engines, a subscription to gates, an exchange or a task. Clones are cheap.
#[derive(Clone)]
pub struct Handle(Held);

/// A forked child that closed a ledger would give up its parent's lease.
impl Drop for Handle {
    fn drop(&mut self) {
        if fork::is_a_forked_child() {
            std::mem::forget(self.0.clone());
        }
    }
}

#[derive(Clone)]
enum Held {
    Ledger(Host),
    Engines(Arc<EngineSet>),
    Gates(Arc<async_lock::Mutex<Gates>>),
    Events(Events),
    Rig(Arc<Rig>),
    /// That of a run comes with the one for its notifications, and with its events.
    Exchange(Arc<Exchange>, Option<(Arc<Exchange>, Events)>),
    /// A worker's exchange.
    Worker(Arc<Exchange>, Shift),
    Task(Arc<Task>),
}

/// The answer to a request.
pub struct Message {
    /// `ok`, `error`, or the name of an action.
    pub kind: &'static str,
    /// The result, the error or the action's arguments, as JSON.
    pub body: String,
    /// The handle that was asked for, or an action's task.
    pub handle: Option<Handle>,
}

/// The requests that need no waiting.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Told {
    // To anything.
    CheckStep(#[expect(dead_code, reason = "reading the options checks them")] StepOptions),
    // To a rig.
    Ledger,
    Script(Box<RigRequest>),
    // To a ledger.
    Stop {
        now: bool,
    },
    Gates,
    /// Also to the task of a worker's chore.
    Run(RunCall),
    Serve {
        runs: Option<usize>,
    },
    Dispatch {
        id: String,
        job: JobOptions,
    },
    // To a set of engines.
    WithDoor(String, CardOptions),
    // To a run's exchange.
    Notifications,
    Events,
    // To any exchange. As `close`, for a thread that is not the one which waits on it.
    Abandon,
    // To a worker's exchange.
    EndShift,
    // To any task.
    Report(TaskReport),
    // To the task of a pass.
    Step(StepCall),
    Approval(Approval),
    Wait(WaitCall),
    /// The pass has raised an error, so no step should keep it open by waiting for a time.
    GiveWay,
    Salt,
    DispatchStep {
        step: StepCall,
        job: Box<JobOptions>,
    },
    // To the task of an iteration.
    Fact(Fact),
    AddCost(f64),
    /// An argument's name and text, in which to find secrets that a failure or a critique may quote.
    Hide(String, String),
    /// The function has just ended. A busy event loop may make its report much later.
    ResultCame,
    /// Its caller has given it up.
    Cancelled,
}

/// The requests to anything but a ledger that may wait.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Asked {
    // To an exchange or, for the first, a subscription.
    Next,
    Close,
    // To any task.
    UntilInterrupted,
    Mask(String),
    // To the task of a pass: whether a step in these pools would be under a cost limit.
    LimitsCost(Vec<Label>),
    // To the task of an iteration.
    RecordCost,
    Landed,
}

impl Handle {
    /// Opens a ledger, and blocks meanwhile. With no `place`, it is the one that the command would use.
    pub fn open(place: Option<&Path>) -> Message {
        let open = || {
            fork::refuse_a_forked_child()?;
            // This starts the timers' thread now, along with the ledger's own.
            drop(futures_timer::Delay::new(std::time::Duration::ZERO));
            let place = place.map_or_else(recoup_ledger::default_ledger, |place| Ok(place.into()))?;
            let ledger = LedgerHandle::open_here(place.as_ref())?;
            fork::remember(ledger.home());
            Ok(Held::Ledger(Host::new(ledger, Arc::new(ThisMachine))).into())
        };
        Message::of(fork::without_signals(open))
    }

    /// A ledger in memory, with a virtual clock and a script.
    pub fn rig() -> Message {
        let rig = || {
            fork::refuse_a_forked_child()?;
            fork::remember(None);
            Ok(Held::Rig(Arc::default()).into())
        };
        Message::of(fork::without_signals(rig))
    }

    /// The engines of a cards file or, with none, the built-in ones.
    pub fn engines(file: Option<&Path>) -> Message {
        let engines = file.map_or_else(|| Ok(Engines::built_in()), Engines::read).map_err(Fault::from);
        Message::of(engines.map(|engines| Held::Engines(Arc::new(EngineSet::new(engines))).into()))
    }

    /// Makes a request that needs no waiting. One for a job takes its `engines` along.
    pub fn tell(&self, request: &str, engines: Option<&Self>) -> Message {
        Message::of(from_str(request).map_err(Fault::from).and_then(|request| self.obey(request, engines)))
    }

    /// Makes a request that may wait. `inside` is the task of the step that makes it, if one does, so that no run
    /// answers its own gates.
    pub fn ask(&self, request: &str, inside: Option<&Self>) -> Operation<Message> {
        if let Err(fault) = fork::refuse_a_forked_child() {
            return Operation::ready(Message::of(Err(fault)));
        }
        let held = self.0.clone();
        let request = request.to_owned();
        let when_cancelled = match (&held, from_str(&request)) {
            (_, Ok(Asked::Close | Asked::RecordCost | Asked::Landed)) => WhenCancelled::Finish,
            (Held::Exchange(exchange, _) | Held::Worker(exchange, _), _) => {
                let exchange = exchange.clone();
                WhenCancelled::StopAndThen(Box::pin(async move { exchange.close().await }))
            }
            // A caller that goes away must not take a run or a message with it.
            (Held::Ledger(_), _)
                if matches!(from_str(&request), Ok(LedgerRequest::Start(_) | LedgerRequest::Send { .. })) =>
            {
                WhenCancelled::Finish
            }
            _ => WhenCancelled::Stop,
        };
        let inside = inside.and_then(|task| task.0.iteration().ok()).map(|outer| outer.context.inside());
        let answer = async move {
            let answer = held.answer(&request);
            Message::of(match inside {
                Some(inside) => inside.run(answer).await,
                None => answer.await,
            })
        };
        Operation::new(answer, when_cancelled)
    }

    fn obey(&self, request: Told, engines: Option<&Self>) -> Result<Message, Fault> {
        let engines = || match engines {
            Some(Self(Held::Engines(engines))) => Ok(EngineSet::clone(engines)),
            _ => Err(misdirected()),
        };
        if matches!(self.0, Held::Ledger(_)) {
            fork::refuse_a_forked_child()?;
        }
        let held = match (&self.0, request) {
            (_, Told::CheckStep(_)) => return Ok(Message::nothing()),
            (Held::Rig(rig), Told::Ledger) => Held::Ledger(rig.ledger().as_async().as_ref().clone()),
            (Held::Rig(rig), Told::Script(request)) => return Message::result(request.answer(rig)),
            (Held::Ledger(host), Told::Stop { now }) => {
                host.ledger().stop(if now { Stop::Now } else { Stop::Gracefully });
                return Ok(Message::nothing());
            }
            (Held::Ledger(host), Told::Gates) => Held::Gates(Arc::new(Gates::of(host.ledger()).into())),
            (Held::Ledger(host), Told::Run(call)) => call.start(host.clone(), None)?.into(),
            (Held::Ledger(host), Told::Serve { runs }) => {
                let shift = Shift::default();
                Held::Worker(Arc::new(worker::serve(host.clone(), shift.clone(), runs)), shift)
            }
            (Held::Worker(_, shift), Told::EndShift) => {
                shift.end();
                return Ok(Message::nothing());
            }
            (Held::Ledger(host), Told::Dispatch { id, job }) => {
                job.start_as_run(host.clone(), id, engines()?).into()
            }
            (Held::Engines(known), Told::WithDoor(name, card)) => {
                Held::Engines(Arc::new(known.with_door(name, card)?))
            }
            (Held::Exchange(_, Some((notifications, _))), Told::Notifications) => {
                Held::Exchange(notifications.clone(), None)
            }
            (Held::Exchange(_, Some((_, events))), Told::Events) => Held::Events(events.clone()),
            (Held::Exchange(exchange, _), Told::Abandon) => {
                exchange.abandon();
                return Ok(Message::nothing());
            }
            (Held::Task(task), Told::Report(report)) => {
                // Only the first counts, and a notifier that was given up reports to nobody.
                _ = task.report.try_send(report);
                return Ok(Message::nothing());
            }
            (Held::Task(task), request) => match (&task.subject, request) {
                (Subject::Pass(pass), Told::Step(call)) => call.start(pass.clone())?.into(),
                (Subject::Pass(pass), Told::Approval(approval)) => approval.start(pass.clone())?.into(),
                (Subject::Pass(pass), Told::Wait(wait)) => wait.start(pass.clone())?.into(),
                (Subject::Pass(pass), Told::GiveWay) => {
                    pass.scope.give_way();
                    return Ok(Message::nothing());
                }
                (Subject::Pass(pass), Told::Salt) => return Message::result(salt(&pass.scope.checkpoint())),
                (Subject::Served(served), Told::Run(call)) => {
                    call.start(served.host.clone(), Some(Served::clone(served)))?.into()
                }
                (Subject::Pass(pass), Told::DispatchStep { step, job }) => {
                    job.start_as_step(pass.clone(), step, engines()?).into()
                }
                (Subject::Iteration(iteration), request) => return tell_iteration(iteration, request),
                (_, Told::Cancelled) => return Ok(Message::nothing()),
                _ => return Err(misdirected()),
            },
            _ => return Err(misdirected()),
        };
        Ok(held.into())
    }
}

fn tell_iteration(iteration: &Iteration, request: Told) -> Result<Message, Fault> {
    let context = &iteration.context;
    match request {
        Told::Fact(fact) => return Message::result(json(&iteration.fact(fact))),
        Told::AddCost(amount) => {
            context.add_cost(cost(amount)?);
            return Message::result(json(&context.would_overspend()));
        }
        Told::Hide(name, text) => context.hide(&name, &text),
        Told::ResultCame => context.result_came_after(iteration.stop()),
        Told::Cancelled => iteration.is_cancelled.store(true, SeqCst),
        _ => return Err(misdirected()),
    }
    Ok(Message::nothing())
}

impl Held {
    fn iteration(&self) -> Result<&Iteration, Fault> {
        let Self::Task(task) = self else { return Err(misdirected()) };
        if let Subject::Iteration(iteration) = &task.subject { Ok(iteration) } else { Err(misdirected()) }
    }

    async fn answer(&self, request: &str) -> Result<Message, Fault> {
        if let Self::Ledger(host) = self {
            return Message::result(Box::pin(from_str::<LedgerRequest>(request)?.answer(host)).await);
        }
        Message::result(match (self, from_str(request)?) {
            (Self::Exchange(exchange, _) | Self::Worker(exchange, _), Asked::Next) => {
                match exchange.next().await {
                    Next::Finished(result) => result,
                    Next::Action(action) => {
                        let handle = Some(Handle(Self::Task(Arc::new(action.task))));
                        return Ok(Message { kind: action.kind, body: action.body, handle });
                    }
                }
            }
            (Self::Exchange(exchange, _) | Self::Worker(exchange, _), Asked::Close) => {
                json(&exchange.close().await)
            }
            (Self::Gates(gates), Asked::Next) => json(&gates.lock().await.recv().await?),
            (Self::Events(events), Asked::Next) => json(&events.next().await),
            (Self::Task(task), Asked::LimitsCost(pools)) => match &task.subject {
                Subject::Pass(pass) => json(&pass.scope.has_a_cost_limit(&pools).await?),
                _ => Err(misdirected()),
            },
            (Self::Task(task), Asked::UntilInterrupted) => json(&task.until_interrupted().await),
            (Self::Task(task), Asked::Mask(text)) => json(&task.mask(&text).await?),
            (_, Asked::RecordCost) => {
                let iteration = self.iteration()?;
                let _in_order = iteration.charging.lock().await;
                json(&Box::pin(iteration.context.record_cost()).await?)
            }
            (_, Asked::Landed) => json(&Box::pin(self.iteration()?.context.landed_async()).await?),
            _ => Err(misdirected()),
        })
    }
}

fn misdirected() -> Fault {
    Fault::invalid("this handle does not take that request")
}

impl Message {
    fn of(answer: Result<Self, Fault>) -> Self {
        answer.unwrap_or_else(|fault| Self {
            kind: "error",
            body: serde_json::to_string(&fault).expect("a fault is JSON"),
            handle: None,
        })
    }

    fn result(result: Finished) -> Result<Self, Fault> {
        Ok(Self { kind: "ok", body: result?, handle: None })
    }

    fn nothing() -> Self {
        Self { kind: "ok", body: "null".into(), handle: None }
    }
}

impl From<Held> for Message {
    fn from(held: Held) -> Self {
        Self { handle: Some(Handle(held)), ..Self::nothing() }
    }
}

impl From<Exchange> for Held {
    fn from(exchange: Exchange) -> Self {
        Self::Exchange(Arc::new(exchange), None)
    }
}

impl From<RunExchanges> for Held {
    fn from(run: RunExchanges) -> Self {
        Self::Exchange(run.actions, Some((run.notifications, run.events)))
    }
}
