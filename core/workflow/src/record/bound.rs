//! The most that a workflow can execute with no person's say.

use super::parse::DEEPEST;
use super::{Flow, StepBody, StepDefinition, Workflow};
use recoup_projector::{Budget, Label, Limits, StepPath, most_starts, most_waits};
use serde::Serialize;

/// The most that one step can run with no person's say.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Bound {
    /// The step. `*` stands for each item of a fan-out, `?` for each step of a generated workflow, and
    /// `?/?` for each step of that workflow's own sub-workflows, at any depth.
    pub path: String,
    /// Its attempts, or its generations.
    pub attempts: u64,
    /// The times that it can wait for a service that is unavailable.
    pub waits: u64,
    /// The runs of its command: an attempt with `verify` has several, and each wait adds one.
    pub executions: u64,
}

impl Bound {
    fn new(path: String, attempts: u64, iterations: u32, waits: u32) -> Self {
        let executions = attempts.saturating_mul(iterations.into()).saturating_add(waits.into());
        Self { path, attempts, waits: waits.into(), executions }
    }

    /// A job's wait pays for a whole call of an engine, with all its iterations.
    fn count_waits_as_calls(&mut self, iterations: u32) {
        self.executions = self.attempts.saturating_add(self.waits).saturating_mul(iterations.into());
    }
}

impl Workflow {
    /// The steps that are under a cost limit and declare no `cost`, so that the limit rests on an estimate for them.
    pub fn estimated_steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        self.collect_estimated(&self.flow, "", &mut steps);
        steps
    }

    fn collect_estimated(&self, flow: &Flow, prefix: &str, steps: &mut Vec<String>) {
        for step in &flow.steps {
            let path = path_of(step, prefix);
            let engines = if let StepBody::Engine(job) = &step.action { &job.engines[..] } else { &[] };
            let is_in = |pool: &Label| {
                self.pools.contains(pool)
                    || step.pools.contains(pool)
                    || engines.iter().any(|engine| engine == pool.as_str())
            };
            let is_limited = self.budget.cost.is_some()
                || self.declared_pools.iter().any(|(pool, limits)| limits.cost.is_some() && is_in(pool));
            match &step.action {
                StepBody::Workflow(flow) => self.collect_estimated(flow, &format!("{path}/"), steps),
                StepBody::Run(_) | StepBody::Engine(_) | StepBody::Generate(_)
                    if is_limited && step.cost.is_none() =>
                {
                    steps.push(path)
                }
                _ => {}
            }
        }
    }

    /// The bound of each step that has a command.
    pub fn bounds(&self) -> Vec<Bound> {
        let mut bounds = Vec::new();
        collect(&self.flow, &self.budget, "", 1, &mut bounds);
        bounds
    }
}

fn path_of(step: &StepDefinition, prefix: &str) -> String {
    format!("{prefix}{}{}", step.name, if step.foreach.is_some() { "/*" } else { "" })
}

fn collect(flow: &Flow, budget: &Budget, prefix: &str, holder: u64, bounds: &mut Vec<Bound>) {
    for step in &flow.steps {
        let path = path_of(step, prefix);
        let own_generations = step.limits.generations.unwrap_or(budget.generations);
        let generations = most_starts(own_generations, holder);
        if step.when.is_some() {
            let waits = most_waits(Limits::default(), budget.attempts, budget);
            bounds.push(Bound::new(
                StepPath::condition(&path),
                most_starts(budget.attempts, holder),
                1,
                waits,
            ));
        }
        match &step.action {
            StepBody::Approval(_) | StepBody::Sleep(_) | StepBody::Receive(_) => {}
            StepBody::Workflow(flow) => collect(flow, budget, &format!("{path}/"), generations, bounds),
            StepBody::Generate(_) => {
                let waits = most_waits(step.limits, own_generations, budget);
                bounds.push(Bound::new(path.clone(), generations, 1, waits));
                bounds.push(planned(format!("{path}/?"), budget, generations));
                // A plan may have sub-workflows of its own, and each level adds its generations.
                let deepest =
                    (1..DEEPEST).fold(generations, |holder, _| most_starts(budget.generations, holder));
                bounds.push(planned(format!("{path}/?/?"), budget, deepest));
            }
            StepBody::Run(_) | StepBody::Engine(_) => {
                let attempts = step.limits.attempts.unwrap_or(budget.attempts);
                let waits = most_waits(step.limits, attempts, budget);
                let iterates = step.verify.is_some() && !step.irreversible;
                let iterations =
                    if iterates { step.limits.iterations.unwrap_or(budget.iterations) } else { 1 };
                let mut bound = Bound::new(path, most_starts(attempts, holder), iterations, waits);
                if matches!(step.action, StepBody::Engine(_)) {
                    bound.count_waits_as_calls(iterations);
                }
                bounds.push(bound);
            }
        }
    }
}

/// A step that a plan has yet to name. It may be a task, a job, or a further generator.
fn planned(path: String, budget: &Budget, holder: u64) -> Bound {
    let [attempts, generations] =
        [budget.attempts, budget.generations].map(|limit| most_starts(limit, holder));
    let waits = most_waits(Limits::default(), budget.attempts, budget);
    let mut task = Bound::new(path.clone(), attempts, budget.iterations, waits);
    task.count_waits_as_calls(budget.iterations);
    let generator = Bound::new(path, generations, 1, waits);
    Bound {
        attempts: attempts.max(generations),
        executions: task.executions.max(generator.executions),
        ..task
    }
}
