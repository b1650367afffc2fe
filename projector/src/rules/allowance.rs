//! Which limits hold for a step, and how long it waits between attempts.
//!
//! From "Budgets" in `docs/rules.md`: limits can fall but not rise (`declare`), nested limits add
//! (`most_starts`), a new name gets no new budget (`is_newcomer`), a plan cannot raise the run's limits
//! (`asked_for`), and waits double (`backoff`).

use super::{Call, Decision, RuleResult, most_waits};
use crate::{Event, Phase, Refusal, StepState, types::*};

/// The most attempts or generations that a step with this `limit` can start with no person's
/// say, when its sub-workflow can start `holder` generations. Budgets add; they never multiply.
pub fn most_starts(limit: u32, holder: u64) -> u64 {
    u64::from(limit).saturating_add(holder.saturating_sub(1))
}

pub(super) fn check_positive(
    iterations: Option<u32>,
    attempts: Option<u32>,
    generations: Option<u32>,
) -> RuleResult {
    let named = [("iterations", iterations), ("attempts", attempts), ("generations", generations)];
    named
        .into_iter()
        .find(|(_, limit)| *limit == Some(0))
        .map_or(Ok(()), |(name, _)| Err(Refusal::Zero(name)))
}

/// A job's first terms, with only what a later declaration makes safer. Its engines run by their present
/// cards, so a guarantee that one has dropped is gone.
fn made_safer(mut first: Spec, later: &Spec) -> Spec {
    first.irreversible |= later.irreversible;
    if let (Kind::Job(terms), Some(later)) = (&mut first.kind, later.kind.terms()) {
        let further: Vec<_> = later.require.iter().filter(|fact| !terms.require.contains(fact)).collect();
        terms.require.extend(further.into_iter().cloned());
        terms.isolate |= later.isolate;
        for (engine, card) in &mut terms.cards {
            card.guarantees
                .retain(|fact| later.card(engine).is_some_and(|card| card.guarantees.contains(fact)));
        }
    }
    first
}

/// A wait is at most five minutes, and jitter adds up to a quarter, so the wait before jitter is at most
/// four.
const LONGEST_BACKOFF: Span = Span::minutes(4);

impl Decision<'_> {
    /// Records what the host says of a step, if that is news.
    pub(super) fn declare(&mut self, call: Call<'_>) {
        let Call { path, spec, inputs, arguments, folder } = call;
        let known = self.state.steps.get(path);
        // A plan that gives an old name another kind has made a new step, with new steps inside.
        let recast =
            |step: &StepState| step.spec.kind.noun() != spec.kind.noun() && self.generator_of(path).is_some();
        let newcomer = known.map_or_else(|| self.is_newcomer(path), |step| step.newcomer || recast(step));
        // A job that is a run of its own keeps its first terms, as a run keeps its first budget.
        let first =
            known.map(|step| &step.spec).filter(|spec| spec.kind.terms().is_some_and(|t| t.standalone));
        let mut spec = first.map_or_else(|| spec.clone(), |first| made_safer(first.clone(), spec));
        let mut allowance = self.asked_for(path, &spec);
        if newcomer {
            allowance.starts = 0;
            allowance.escalations = 0;
        }
        // A later declaration can tighten what was recorded, but never loosen it.
        if let Some(step) = known {
            allowance.starts = allowance.starts.min(step.allowance.starts);
            allowance.iterations = allowance.iterations.min(step.allowance.iterations);
            spec.irreversible |= step.spec.irreversible;
            let budget = &self.state.setup.budget;
            let waits = most_waits(step.spec.limits, step.allowance.starts, budget);
            if most_waits(spec.limits, allowance.starts, budget) > waits {
                spec.limits.waits = Some(waits);
            }
        }
        if spec.irreversible {
            allowance.iterations = 1;
        }
        let recorded = known
            .map(|step| (&step.spec, step.allowance, step.inputs, step.arguments.as_deref(), step.folder));
        if recorded != Some((&spec, allowance, inputs, arguments, folder)) {
            let arguments = arguments.cloned().map(Box::new);
            self.emit(Event::Declared {
                step: path.clone(),
                spec,
                allowance,
                inputs,
                newcomer,
                arguments,
                folder,
            });
        }
    }

    /// An open sub-workflow keeps its inputs. It adopts the arguments that its value will be made from, and
    /// whether it regenerates.
    pub(super) fn declare_open(&mut self, call: Call<'_>) {
        let step = self.step(call.path);
        if (&step.spec.kind, step.arguments.as_deref()) != (&call.spec.kind, call.arguments) {
            self.declare(Call { inputs: step.inputs, ..call });
        }
    }

    /// A step keeps its kind for as long as anything recorded of it is still in force.
    pub(super) fn check_kind(&self, path: &StepPath, kind: &Kind) -> RuleResult {
        let Some(step) = self.state.steps.get(path) else { return Ok(()) };
        let was = step.spec.kind.noun();
        let is = kind.noun();
        let fresh = !step.ran && matches!(step.phase, Phase::Idle | Phase::Paid(_) | Phase::Backoff(_));
        if was == is || fresh { Ok(()) } else { Err(Refusal::Changed { step: path.clone(), was, is }) }
    }

    fn asked_for(&self, path: &StepPath, spec: &Spec) -> Allowance {
        let budget = self.state.setup.budget;
        let limits = spec.limits;
        // A generated workflow may lower the run's limits, but not raise them.
        let clamped = self.generator_of(path).is_some();
        let pick =
            |own: Option<u32>, run: u32| own.map_or(run, |own| if clamped { own.min(run) } else { own });
        Allowance {
            starts: match spec.kind {
                Kind::Call => 1,
                Kind::Workflow | Kind::Generated => pick(limits.generations, budget.generations),
                _ => pick(limits.attempts, budget.attempts),
            },
            iterations: pick(limits.iterations, budget.iterations),
            escalations: budget.escalations,
            backoff: limits.backoff.unwrap_or(budget.backoff),
        }
    }

    pub(super) fn generator_of(&self, path: &StepPath) -> Option<&StepState> {
        path.ancestors().map(|path| self.step(&path)).find(|step| step.spec.kind == Kind::Generated)
    }

    /// Whether a step was missing from its generator's first plan, or its group's first list. Budgets
    /// belong to names, so a generator could otherwise earn fresh ones by renaming its steps.
    fn is_newcomer(&self, path: &StepPath) -> bool {
        let Some(parent) = path.parent().map(|parent| self.step(&parent)) else { return false };
        let first_plan = self.generator_of(path).and_then(|generator| generator.names.as_ref());
        let unnamed = first_plan.is_some_and(|names| names.binary_search(&self.as_planned(path)).is_err());
        let late = self.state.listed(path).is_some_and(|listed| listed.added_later);
        parent.newcomer || late || (unnamed && parent.spec.kind != Kind::Group)
    }

    /// A step's path as a plan names it: without the items that it lies in.
    fn as_planned(&self, path: &StepPath) -> StepPath {
        let Some(parent) = path.parent() else { return path.clone() };
        let generator = self.step(&parent).spec.kind == Kind::Generated;
        let planned = if generator { parent.clone() } else { self.as_planned(&parent) };
        if self.step(&parent).spec.kind == Kind::Group { planned } else { planned.child(path.name()) }
    }

    /// The wait after `tries` tries: doubling, with jitter that anyone can derive again.
    pub(super) fn backoff(&self, subject: &str, base: Span, tries: u32) -> Span {
        let doubled = base.0.saturating_mul(2u64.saturating_pow(tries.saturating_sub(1)));
        let nominal = doubled.min(LONGEST_BACKOFF.max(base).0);
        let seed = Digest::of([self.state.run.as_str().as_bytes(), subject.as_bytes(), &tries.to_le_bytes()]);
        Span(nominal.saturating_add(nominal.saturating_mul(seed.0[0].into()) / 1024))
    }
}
