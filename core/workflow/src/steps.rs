//! Going through a workflow's steps, once.

use crate::inherited::{Inherited, NeededSteps};
use crate::items::{self, Item};
use crate::lineage::{About, Lineage};
use crate::record::{self, Flow, JobDefinition, StepBody, StepDefinition, parse};
use crate::schedule::schedule;
use async_lock::OnceCell;
use futures_util::{FutureExt, future::BoxFuture, future::try_join_all};
use recoup_common::Artifact;
use recoup_engines::commands::{Iteration, result};
use recoup_engines::{Engines, JobRunner, accept};
use recoup_host::{
    Asking, Context, Declaration, Done, Failure, Halt, Happened, Revises, Scope, StepAction, StepDriver,
};
use recoup_ledger::{Bundle, Error, Log, Sealed};
use recoup_projector::{Digest, FailureKind, Kind, Spec, StepPath};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use tracing::Instrument;

/// Runs a file's steps, and gives them in the file's order once all have completed.
pub fn run_steps<'a>(
    scope: &'a Scope,
    flow: &'a Flow,
    inherited: &'a Inherited,
) -> BoxFuture<'a, Result<Vec<Done>, Halt>> {
    async move {
        let engines = &OnceCell::new();
        let start = |place: usize, done: &[Option<Done>], scope: Scope| {
            let step = &flow.steps[place];
            let mut inherited = inherited.clone();
            inherited.location.places.push(place);
            if !step.needs.is_empty() {
                inherited.needs = Arc::new(NeededSteps::of(flow, step, done));
                inherited.holding_the_list = Arc::default();
            }
            async move {
                let (scope, declared) = (&scope, &Declared::default());
                let runner = StepRunner {
                    scope,
                    flow,
                    place,
                    step,
                    inherited,
                    declared,
                    engines,
                    is_condition: false,
                };
                runner.start().await
            }
            .boxed()
        };
        let needs = flow.steps.iter().map(|step| step.needs.as_slice()).collect();
        schedule(scope, needs, usize::MAX, |_| false, start).await
    }
    .boxed()
}

/// Runs one step, or one item of a step.
struct StepRunner<'a> {
    scope: &'a Scope,
    flow: &'a Flow,
    /// The step's place in that file.
    place: usize,
    step: &'a StepDefinition,
    inherited: Inherited,
    /// An item that waited at a gate is entered again in the same pass, under the same declaration.
    declared: &'a Declared,
    /// The file's engines, readied for the first job that needs them.
    engines: &'a OnceCell<Engines>,
    /// Whether it is the step that asks another's `when`.
    is_condition: bool,
}

#[derive(Default)]
struct Declared {
    step: OnceLock<Box<Declaration>>,
    /// Those of the step that asks its `when`.
    condition: OnceLock<Box<Declared>>,
}

impl StepRunner<'_> {
    async fn start(&self) -> Result<Done, Halt> {
        let lineage = self.lineage();
        let is_withheld = lineage.is_withheld(self.place)?;
        if self.step.foreach.is_some() {
            drop(lineage);
            return self.fan_out(is_withheld).await;
        }
        let is_approval = matches!(self.step.action, StepBody::Approval(_));
        let review = if is_approval { lineage.review(self.place)? } else { About::default() };
        drop(lineage);
        self.declare_once(&self.step.name, review, is_withheld).await?;
        self.run(&self.step.name).await
    }

    fn lineage(&self) -> Box<Lineage<'_>> {
        Box::new(Lineage { run: self.scope.checkpoint(), flow: self.flow, holder: self.scope.path() })
    }

    /// `review` is what an approval is about.
    async fn declare(&self, name: &str, review: About) -> Result<Declaration, Error> {
        let scope = self.scope;
        // An item is the same work whatever else is in its list, so the artifacts that hold the list are
        // left out of what identifies it.
        let mut upstream = self
            .inherited
            .upstream(&[&self.inherited.needs.with_the_list, &*self.inherited.holding_the_list].concat());
        // A later plan may give an old name another command, and that is other work.
        if self.inherited.location.plan.is_some() {
            let mut action = self.step.action.clone();
            if let Some(relocation) = &self.inherited.relocation {
                action.relocate(&relocation.reversed());
            }
            upstream.add_value(scope.digest(record::store(&action)?.bytes()));
        }
        let upstream = Some(upstream);
        if let StepBody::Approval(question) = &self.step.action {
            let (shown, result) = self.shown(review.beside_the_item).await?;
            let notifier =
                self.step.notify.as_ref().map(|_| serde_json::json!(self.inherited.location).to_string());
            let asking = Asking {
                revises: Revises::Graph(review.work),
                form: self.step.form.clone(),
                result,
                notifier,
            };
            return scope.asking(scope.approval(name, question, shown, upstream)?, asking);
        }
        let mut location = self.inherited.location.clone();
        if let Some(item) = self.inherited.item.as_ref().filter(|_| self.step.compensate.is_some()) {
            location.item = scope.keep(item).await?;
        }
        let compensator = self.step.compensate.as_ref().map(|_| serde_json::json!(location).to_string());
        let mut spec = self.step.spec(compensator);
        if let StepBody::Engine(definition) = &self.step.action {
            let job = self.step.job(definition, &self.flow.folder);
            let terms = job.terms(self.engines().await?)?;
            job.specify(scope, &StepPath::under(scope.path(), name)?, terms, &mut spec).await?;
        }
        let verifies_itself = matches!(self.step.action, StepBody::Engine(_));
        Ok(scope.declare(name, spec, upstream)?.verified(self.step.verify.is_some() && !verifies_itself))
    }

    /// What an approval shows and, if that differs, what it completes with.
    async fn shown(&self, mut parts: BTreeMap<String, Option<Digest>>) -> Result<(Sealed, Sealed), Error> {
        let (scope, needs) = (self.scope, &self.inherited.needs);
        let mut needed = NeededSteps::by_name(&needs.steps);
        let all = scope.seal_bundle(&Bundle::Map(needed.clone()));
        let Some((item, list)) = self.inherited.item.as_ref().zip(needs.source.as_ref()) else {
            return Ok((all, Sealed::default()));
        };
        // As with its inputs, the rest of the list is nothing to an item.
        needed.retain(|name, _| {
            !needs.with_the_list.contains(name) && !self.inherited.holding_the_list.contains(name)
        });
        parts.append(&mut needed);
        let is_the_item = self.step.foreach.is_some();
        if parts.is_empty() && is_the_item {
            return Ok((scope.seal(item)?, Sealed::default()));
        }
        let digest = scope.keep(item).await?;
        parts.insert(list.clone(), digest);
        let result = match &self.step.form {
            Some(_) => Sealed::default(),
            None if is_the_item => Sealed { digest, blob: None },
            // It is the first step of an item's sub-workflow, and hands on all that it was given.
            None => all,
        };
        Ok((scope.seal_bundle(&Bundle::Map(parts)), result))
    }

    async fn engines(&self) -> Result<&Engines, Error> {
        let ready =
            || async { self.flow.cards.as_ref().map(Engines::of).transpose().map(Option::unwrap_or_default) };
        self.engines.get_or_try_init(ready).await
    }

    async fn dispatch(&self, definition: &JobDefinition) -> Result<Done, Halt> {
        let needed = self.inherited.needs.load(self.scope).await?.clone();
        let job =
            self.step.job(definition, &self.flow.folder).with_artifacts(needed, self.inherited.item.clone());
        let engines = self.engines().await?;
        JobRunner { scope: self.scope, step: self.declared.step.wait(), engines, job: &job }.run(accept).await
    }

    async fn declare_once(&self, name: &str, review: About, is_withheld: bool) -> Result<(), Error> {
        let declared = self.declare(name, review).boxed().await?;
        _ = self.declared.step.set(Box::new(if is_withheld { declared.withheld() } else { declared }));
        Ok(())
    }

    /// Asks the step's `when`, or reads the answer on record. Only a plain `false` skips it.
    fn is_skipped<'b>(&'b self, name: &'b str) -> BoxFuture<'b, Result<bool, Halt>> {
        async move {
            let Some(step) = &self.step.condition() else { return Ok(false) };
            let declared = self.declared.condition.get_or_init(Box::default);
            let inherited = self.inherited.clone();
            let runner = StepRunner { step, declared, inherited, is_condition: true, ..*self };
            let name = StepPath::condition(name);
            if declared.step.get().is_none() {
                runner.declare_once(&name, About::default(), false).await?;
            }
            let done = runner.run(&name).await?;
            Ok(truth(&self.scope.artifact(&done).await?) == Some(false))
        }
        .boxed()
    }

    async fn run(&self, name: &str) -> Result<Done, Halt> {
        if self.declared.step.wait().spec().is_withheld
            || (self.step.when.is_some() && self.is_skipped(name).await?)
        {
            let skipped = self.declared.step.wait().clone().skipped();
            return StepDriver::new(self.scope, &skipped).without_work().boxed().await;
        }
        if let StepBody::Engine(definition) = &self.step.action {
            return self.dispatch(definition).boxed().await;
        }
        let mut step = StepDriver::new(self.scope, self.declared.step.wait());
        loop {
            // Boxed, so that the thousands of items that wait their turn stay small.
            match step.next().await? {
                StepAction::Work(context) => self.iterate(&mut step, &context, None).boxed().await?,
                StepAction::Verify(context, draft) => {
                    self.iterate(&mut step, &context, Some(draft)).boxed().await?
                }
                StepAction::Pass(inside) => {
                    let happened = self.generation(inside).boxed().await;
                    step.report(happened.map_or_else(Happened::Halted, Happened::Gathered)).await?;
                }
                StepAction::Done(done) => return Ok(done),
            }
        }
    }

    /// Runs the step's command and then its verifier, and reports what came of that. The two share their files.
    /// With the `draft` that an unavailable verifier left, only the verifier runs.
    async fn iterate(
        &self,
        step: &mut StepDriver<'_>,
        context: &Context,
        draft: Option<Artifact>,
    ) -> Result<(), Halt> {
        let (StepBody::Run(program) | StepBody::Generate(program)) = &self.step.action else {
            unreachable!("only a step with a command has work");
        };
        let needed = self.inherited.needs.load(self.scope).await?;
        let scratch = self.scope.checkpoint().scratch();
        let iteration =
            Iteration::new(context, &scratch, &self.flow.folder, needed, self.inherited.item.as_deref())?;
        let mut log = Log::default();
        let made = match draft {
            Some(draft) => Ok(draft),
            None => {
                let made = iteration.run(program, &mut log).instrument(context.span()).await;
                if let (Ok(artifact), Some(_)) = (&made, &self.step.verify) {
                    step.report(Happened::Returned(artifact.clone())).await?;
                }
                made
            }
        };
        let rest = async {
            let artifact = made?;
            let Some(verify) = &self.step.verify else { return self.outcome(artifact, context, &mut log) };
            iteration.verify(verify, &artifact, &mut log).await?;
            self.outcome(artifact, context, &mut log).map(|_| Happened::Succeeded)
        };
        let result = rest.instrument(context.span()).await;
        // A failure ends the work's processes, and its draft may be worth nothing without them.
        let is_outage =
            result.as_ref().is_err_and(|failure| failure.facts().kind == FailureKind::Unavailable);
        if is_outage && self.step.verify.is_some() && iteration.workspace.has_processes().await {
            step.discard_draft();
        }
        iteration.settle(&result).await;
        iteration.pass_on(needed);
        let reported = step.report_with_log(result.unwrap_or_else(Happened::Failed), log).await;
        // If the result did not reach the ledger, the next driver needs what is here.
        if !matches!(reported, Err(Halt::Error(_))) {
            self.inherited.remover.remove(iteration.workspace).await;
        }
        reported
    }

    /// What a command's output amounts to.
    fn outcome(&self, printed: Artifact, context: &Context, log: &mut Log) -> Result<Happened, Failure> {
        if self.is_condition {
            let unclear = || {
                Failure::deterministic(format!(
                    "a `when` must print true or false, and this one printed {}",
                    if printed.bytes().trim_ascii().is_empty() {
                        "nothing"
                    } else {
                        "something else; `recoup logs` shows it"
                    }
                ))
            };
            return Ok(Happened::Returned(Artifact::of(&truth(&printed).ok_or_else(unclear)?)?));
        }
        if !matches!(self.step.action, StepBody::Generate(_)) {
            if matches!(printed, Artifact::Text(_)) {
                result::drop_unless_masked(&mut log.stdout);
            }
            return Ok(Happened::Returned(printed));
        }
        let mut flow = self.plan(&printed)?;
        if let Some(relocation) = &self.inherited.relocation {
            flow.relocate(&relocation.reversed());
        }
        Ok(match record::store(&flow) {
            Ok(plan) => Happened::Planned { plan, steps: flow.names(context.step()) },
            Err(error) => Happened::Halted(error.into()),
        })
    }

    fn plan(&self, printed: &Artifact) -> Result<Flow, Failure> {
        let text = printed.parse::<String>().ok().filter(|_| matches!(printed, Artifact::Json(_)));
        let text = text.map_or_else(|| printed.bytes().to_vec(), String::into_bytes);
        let timeout = self.scope.checkpoint().state().setup.budget.timeout;
        parse::generated(text, &self.flow.folder, self.scope.depth() + 1, timeout).map_err(|why| {
            let first = why.lines().next().unwrap_or_default();
            Failure::transient(format!("{why}\nit printed no valid workflow: {first}"))
        })
    }

    async fn generation(&self, inside: Scope) -> Result<Bundle, Halt> {
        let mut inherited = self.inherited.clone();
        let planned;
        let flow = match (&self.step.action, inside.plan()) {
            (StepBody::Workflow(flow), _) => flow,
            (_, plan) => {
                planned = inherited.plan(&inside.checkpoint(), plan.unwrap_or_default()).await?;
                inherited.location.plan = plan;
                inherited.location.places = Vec::new();
                &planned
            }
        };
        Ok(Bundle::Map(NeededSteps::by_name(&run_steps(&inside, flow, &inherited).await?)))
    }

    async fn fan_out(&self, is_withheld: bool) -> Result<Done, Halt> {
        let needed = self.inherited.needs.load(self.scope).await?;
        let items = needed.source.as_ref().map_or(Ok(Vec::new()), |name| {
            items::of(&needed.artifacts[name], self.step.item_id.as_deref())
                .map_err(|why| format!("the artifact of {name} {why}"))
        });
        // What cannot be fanned out fails as a task, so that a person hears of it at a gate.
        let spec = Spec {
            kind: if items.is_ok() || is_withheld { Kind::Group } else { Kind::Task },
            optional: self.step.optional,
            gives_up: self.step.gives_up,
            ..Spec::default()
        };
        let declared = self.scope.declare(&self.step.name, spec, Some(self.inherited.upstream(&[])))?;
        let declared = if is_withheld { declared.withheld() } else { declared };
        let mut step = StepDriver::new(self.scope, &declared);
        loop {
            let happened = match step.next().await? {
                StepAction::Work(_) | StepAction::Verify(..) => Happened::Failed(Failure::deterministic(
                    items.as_ref().err().cloned().unwrap_or_default(),
                )),
                StepAction::Pass(inside) => {
                    let parts = self.each(&inside, items.as_deref().unwrap_or_default()).await;
                    parts.map_or_else(Happened::Halted, Happened::Gathered)
                }
                StepAction::Done(done) => return Ok(done),
            };
            step.report(happened).await?;
        }
    }

    async fn each(&self, inside: &Scope, items: &[Item]) -> Result<Bundle, Halt> {
        self.adopt_places(inside).await?;
        let names = &inside.list(&ids(items)).await?;
        let needs = &self.inherited.needs;
        let needed = needs.load(self.scope).await?;
        let holds_items =
            |name: &&String| items.first().is_some_and(|item| item.is_in(&needed.artifacts[*name]));
        let holding_the_list: Arc<[String]> =
            needs.before_the_list.iter().filter(holds_items).cloned().collect();
        let declared: Vec<_> = items.iter().map(|_| Declared::default()).collect();
        let inherited = |place: usize| {
            let item = &items[place].value;
            let item_digest = Some(inside.digest(&items::spelling(item)));
            Inherited {
                item: Some(item.clone()),
                item_digest,
                holding_the_list: holding_the_list.clone(),
                ..self.inherited.clone()
            }
        };
        let is_approval = matches!(self.step.action, StepBody::Approval(_));
        let lineage = self.lineage();
        let withheld = lineage.withheld_items(self.place).await?;
        let mut reviews = if is_approval { lineage.reviews(self.place).await? } else { Default::default() };
        drop(lineage);
        // Declaring may wait for the store, and would let a later item ask for its slot first.
        let mut declaring = Vec::new();
        for (place, name) in names.iter().enumerate() {
            let path = StepPath::under(inside.path(), name)?;
            let (review, is_withheld) = (reviews.remove(&path).unwrap_or_default(), withheld.contains(&path));
            let runner = StepRunner {
                scope: inside,
                inherited: inherited(place),
                declared: &declared[place],
                ..*self
            };
            declaring.push(async move { runner.declare_once(name, review, is_withheld).await }.boxed());
        }
        try_join_all(declaring).await?;
        let start = |place: usize, _: &[Option<Done>], as_of_now: Scope| {
            // Only an approval's list can be sent back once its items have begun, and then it must be read again.
            let scope = if is_approval { inside.clone() } else { as_of_now };
            let (inherited, declared) = (inherited(place), &declared[place]);
            async move { StepRunner { scope: &scope, inherited, declared, ..*self }.run(&names[place]).await }
                .boxed()
        };
        let at_once = self.step.concurrency.map_or(usize::MAX, |items| items as usize);
        let keeps_its_place = |place: usize| inside.waits_for_a_time(&names[place]);
        let done = schedule(inside, vec![&[]; items.len()], at_once, keeps_its_place, start).await?;
        let run = inside.checkpoint();
        let kept = done.iter().filter(|item| !run.state().is_left_out(&item.path));
        Ok(Bundle::List(kept.map(|item| item.artifact).collect()))
    }

    /// Items that format 1 numbered by place are listed as they were then, so that each keeps its number.
    async fn adopt_places(&self, inside: &Scope) -> Result<(), Halt> {
        let checkpoint = inside.checkpoint();
        let group = inside.path().filter(|group| checkpoint.state().has_unlisted_items(group));
        let Some((group, source)) = group.zip(self.inherited.needs.source.as_ref()) else { return Ok(()) };
        let source = StepPath::under(self.scope.path(), source)?;
        let list = items::list_by_place(&checkpoint, group, &source).await?;
        let earlier = items::of(&list, self.step.item_id.as_deref()).unwrap_or_default();
        inside.list(&ids(&earlier)).await.map(drop)
    }
}

fn truth(printed: &Artifact) -> Option<bool> {
    printed.text().trim_start_matches('\u{feff}').trim().parse().ok()
}

fn ids(items: &[Item]) -> Vec<&[u8]> {
    items.iter().map(|item| item.id.as_slice()).collect()
}
