//! One step, sub-workflow or approval.

use crate::exchange::{Caller, Exchange, Finished, json};
use crate::fault::Fault;
use crate::options::{Duration, one_or_more, pools, some_cost};
use crate::task::{Iteration, Pass, Subject, TaskReport};
use recoup_common::Artifact;
use recoup_host::{
    Arguments, Asking, Busy, Declaration, Failure, Halt, Happened, Pool, Revises, Scope, StepAction,
    StepDriver,
};
use recoup_ledger::Error;
use recoup_projector::{Budget, Interruption, Kind, Label, Limits, Share, Span, Spec, variable};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const ON_NAMES: &str = "With `many`, a step can be called again and again, in a loop or at once: each call is then \
    known by its arguments and their occurrence, whatever the order. Otherwise, and always for an irreversible step, \
    give each call a `name` of its own";

/// What is said of a function when it is made a step.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StepOptions {
    workflow: bool,
    attempts: Option<u32>,
    iterations: Option<u32>,
    generations: Option<u32>,
    waits: Option<u32>,
    backoff: Option<Duration>,
    #[serde(rename = "timeout", deserialize_with = "one_or_more")]
    timeouts: Vec<Duration>,
    #[serde(deserialize_with = "some_cost")]
    cost: Option<recoup_projector::Cost>,
    #[serde(deserialize_with = "pools")]
    pub pools: Vec<Pool>,
    irreversible: bool,
    optional: bool,
    escalate: Option<bool>,
    compensator: Option<String>,
    pub verified: bool,
}

/// One call of it.
#[derive(Deserialize)]
pub struct StepCall {
    pub name: String,
    pub options: StepOptions,
    #[serde(default)]
    function: String,
    /// Each argument's name, as much of it as can be compared, as JSON, and whether that is all of it.
    #[serde(default)]
    arguments: Vec<(String, Option<String>, bool)>,
    #[serde(deserialize_with = "one_or_more")]
    pub ignored: Vec<String>,
}

#[derive(Deserialize)]
pub struct Approval {
    name: String,
    question: String,
    /// As JSON.
    shown: String,
    #[serde(default)]
    revises: Vec<String>,
    /// A flat JSON Schema, as JSON.
    form: Option<String>,
    /// What an `approve` gives, as JSON.
    result: Option<String>,
    notify: Option<String>,
}

/// A sleep or, with a topic, a receive.
#[derive(Deserialize)]
pub struct WaitCall {
    name: String,
    topic: Option<Label>,
    span: Option<Duration>,
}

impl StepCall {
    pub fn spec(&self) -> Spec {
        let StepOptions { attempts, iterations, generations, irreversible, optional, .. } = self.options;
        let gives_up = self.options.escalate == Some(false);
        // The steps of a mere call open their own gates, so it could never fail.
        let generations = generations.or((self.options.workflow && gives_up).then_some(1));
        Spec {
            kind: match (self.options.workflow, generations) {
                (false, _) => Kind::Task,
                (true, None) => Kind::Call,
                (true, Some(_)) => Kind::Workflow,
            },
            limits: Limits {
                attempts,
                iterations,
                generations,
                waits: self.options.waits,
                backoff: self.options.backoff.map(Span::from),
            },
            timeouts: self.options.timeouts.iter().copied().map(Span::from).collect(),
            irreversible,
            optional,
            compensator: self.options.compensator.clone(),
            gives_up,
            share: Share { cost: self.options.cost, ..Share::default() },
            ..Spec::default()
        }
    }

    pub fn arguments(&self) -> Result<Arguments, Fault> {
        let mut call = self.ignored.iter().fold(Arguments::of(&self.function), Arguments::ignored);
        for (name, json, is_whole) in &self.arguments {
            if !is_whole {
                call = call.unstorable(name);
            }
            if let Some(json) = json {
                call = call.value(name, &serde_json::from_str::<&RawValue>(json)?);
            }
        }
        Ok(call)
    }

    pub fn start(self, pass: Pass) -> Result<Exchange, Fault> {
        if pass.scope.has_declared(&self.name) {
            return Err(Fault::invalid(format!("two steps are named {}. {ON_NAMES}", self.name)));
        }
        let mut spec = self.spec();
        // A workflow that is only called regenerates too if the run's budget, given or on record, asks for that.
        let recorded = || pass.scope.checkpoint().state().setup.budget.generations;
        if spec.kind == Kind::Call && (pass.names_generations || recorded() != Budget::default().generations)
        {
            spec.kind = Kind::Workflow;
        }
        let declared = pass.scope.declare(&self.name, spec, None)?;
        let declared = declared.called_with(Some(self.arguments()?)).verified(self.options.verified);
        let declared =
            declared.in_pools(self.options.pools)?.call_of(&self.function, pass.scope.is_limited());
        Ok(exchange(pass, declared))
    }
}

impl Approval {
    pub fn start(self, pass: Pass) -> Result<Exchange, Fault> {
        let shown = pass.scope.seal(&RawValue::from_string(self.shown)?.into())?;
        let declared = pass.scope.approval(&self.name, &self.question, shown, None)?;
        let revises = if self.revises.is_empty() { Revises::Nothing } else { Revises::Named(self.revises) };
        let form = self.form.as_deref().map(serde_json::from_str).transpose()?;
        let result =
            self.result.map(RawValue::from_string).transpose()?.map(Artifact::from).unwrap_or_default();
        let result = pass.scope.seal(&result)?;
        let declared =
            pass.scope.asking(declared, Asking { revises, form, result, notifier: self.notify })?;
        Ok(exchange(pass, declared))
    }
}

impl WaitCall {
    pub fn start(self, pass: Pass) -> Result<Exchange, Fault> {
        let kind = match (self.topic, self.span.map(Span::from)) {
            (Some(topic), timeout) => Kind::Receive { topic, timeout, required: false },
            (None, span) => Kind::Sleep(span.ok_or_else(|| Fault::invalid("a sleep takes a duration"))?),
        };
        let declared = pass.scope.declare(&self.name, Spec { kind, ..Spec::default() }, None)?;
        Ok(exchange(pass, declared))
    }
}

fn exchange(pass: Pass, declared: Declaration) -> Exchange {
    let starting = pass.scope.busy();
    Exchange::new(|caller| do_the_actions(caller, pass, declared, starting))
}

async fn do_the_actions(caller: Caller, pass: Pass, declared: Declaration, starting: Busy) -> Finished {
    let mut step = StepDriver::new(&pass.scope, &declared).lingering(pass.is_concurrent);
    drop(starting);
    let mut current: Option<Arc<Iteration>> = None;
    loop {
        let happened = match caller.unless_closed(step.next()).await.ok_or(Halt::Leaving)?? {
            StepAction::Work(context) => work(&caller, current.insert(Iteration::new(context))).await,
            StepAction::Verify(context, value) => {
                // After a wait for an unavailable verifier, no work comes first.
                verify(&caller, current.get_or_insert_with(|| Iteration::new(context)), &value).await
            }
            StepAction::Pass(scope) => {
                passed(&pass.scope, caller.ask("pass", &(), Subject::Pass(Pass { scope, ..pass })).await)
            }
            StepAction::Done(done) => return json(&step.value(&done).await?),
        };
        let has_failed = matches!(happened, Happened::Failed(_));
        let after_its_charges = match &current {
            Some(iteration) => Some(iteration.charging.lock().await),
            None => None,
        };
        step.report(happened).await?;
        drop(after_its_charges);
        if has_failed {
            current = None;
        }
    }
}

async fn work(caller: &Caller, iteration: &Arc<Iteration>) -> Happened {
    let cx = &iteration.context;
    let responses = cx.responses();
    let names: BTreeSet<_> =
        responses.iter().flat_map(|past| &past.names).map(|name| variable(name)).collect();
    let provided: BTreeMap<_, _> = match names.is_empty() {
        true => BTreeMap::new(),
        false => cx.inputs().iter().filter(|(name, _)| names.contains(&variable(name))).collect(),
    };
    match caller.ask("work", &provided, Subject::Iteration(iteration.clone())).await {
        TaskReport::Returned(value) => Happened::Returned(value.into()),
        TaskReport::Unstorable(why) => Happened::Unstorable(why),
        other => failed(iteration, other),
    }
}

async fn verify(caller: &Caller, iteration: &Arc<Iteration>, value: &Artifact) -> Happened {
    // Nothing could stop a verifier that began after the stop had come.
    if iteration.stop().is_some() {
        return failed(iteration, TaskReport::Stopped);
    }
    match caller.ask("verify", value, Subject::Iteration(iteration.clone())).await {
        TaskReport::Returned(verdict) => judged(&verdict).into(),
        other => failed(iteration, other),
    }
}

/// Only null and `true` accept a value. A string is the critique.
pub fn judged(verdict: &RawValue) -> Result<(), Failure> {
    match serde_json::from_str::<String>(verdict.get()) {
        _ if ["null", "true"].contains(&verdict.get()) => Ok(()),
        Ok(critique) if !critique.is_empty() => Err(Failure::critique(critique)),
        _ => Err(Failure::critique("the verifier did not accept it")),
    }
}

fn failed(iteration: &Iteration, report: TaskReport) -> Happened {
    Happened::Failed(match report {
        TaskReport::Raised(raised) => raised.into_failure(),
        _ => iteration.stop().unwrap_or(Interruption::Stopped).into(),
    })
}

/// What came of a pass through a workflow's function.
pub fn passed(scope: &Scope, report: TaskReport) -> Happened {
    match report {
        TaskReport::Returned(value) => Happened::Returned(value.into()),
        TaskReport::Halted(halt) => Happened::Halted(halt.into()),
        TaskReport::Raised(raised) => Happened::Halted(Halt::Error(Error::Host(raised.message.into()))),
        TaskReport::Unstorable(why) => Happened::Halted(Halt::Error(Error::Invalid(why))),
        TaskReport::Failed(step) => {
            let unknown = || Error::Invalid(format!("{step} has not failed in this run"));
            Happened::Halted(Halt::Error(
                Error::in_place_of(scope.checkpoint().state(), &step).unwrap_or_else(unknown),
            ))
        }
        TaskReport::Ended(..) | TaskReport::Stopped => Happened::Halted(Halt::Leaving),
    }
}
