//! Running an ended run again, whoever drove it. A run of a file also says which steps depend on which.

use crate::lineage::Lineage;
use crate::record::{self, Flow, StepBody, Workflow};
use recoup_engines::cleanup::{as_if_swept, sweep_if_ended};
use recoup_host::Host;
use recoup_ledger::successor::{self, Successor};
use recoup_ledger::{Checkpoint, Error, Reply};
use recoup_projector::{Refusal, RerunOrder, Span, StepPath};

/// How long a rerun waits for the driver of an ended run to leave, and how often it looks.
const WINDING_DOWN: Span = Span::seconds(10);
const LOOK_AGAIN: Span = Span(50);

/// How to run a run again. By default its successor goes on where it stopped.
#[derive(Debug, Clone, Default)]
pub struct Rerun {
    /// The step that runs again under a new key, with all that depends on it.
    pub from: Option<String>,
    /// The successor's id. The default is the first run's, with a number.
    pub id: Option<String>,
    /// Who asks. The default is the user that this process runs as.
    pub by: Option<String>,
    /// Whether the successor adopts the edits to the run's workflow file.
    pub reload: bool,
    /// Whether to say what would be kept and run, and change nothing.
    pub dry_run: bool,
}

/// Starts the successor of a run that has ended. Nothing drives it yet.
pub async fn rerun(host: &Host, run: &str, how: Rerun) -> Result<Successor, Error> {
    let run = Checkpoint::load(host.ledger(), run).await?;
    let state = run.state();
    if host.is_inside_an_attempt(&run) {
        return Err(Error::Invalid(
            "a rerun is a person's decision, and this one comes from inside a step".into(),
        ));
    }
    let mut order = RerunOrder {
        run: how.id.map_or_else(|| successor::next_id(state), |id| Ok(id.parse()?))?,
        by: how.by.unwrap_or_else(Reply::user),
        from: how.from.as_deref().map(str::parse).transpose()?,
        dependants: None,
        edit: None,
    };
    successor::plan(&run, &order).await?;
    let mut blobs = Vec::new();
    if state.setup.workflow.is_some() || how.reload {
        let recorded = Workflow::of(&run).await?;
        if let Some(from) = &order.from {
            order.dependants = Some(dependants(&run, &recorded.flow, from).await?);
        }
        if how.reload {
            let edited = Workflow::read(&recorded.file)?.in_place_of(&recorded);
            recorded.check_reload(&edited)?;
            let sealed = run.journal().values.seal(&edited.record()?);
            order.edit = sealed.digest.map(|digest| (digest, edited.ladder()));
            blobs = sealed.blobs();
        }
    }
    if how.dry_run {
        return successor::plan(&as_if_swept(run), &order).await;
    }
    let run = once_left(host, state.run.as_str()).await?;
    sweep_if_ended(&run).await?;
    successor::start(&Checkpoint::of(run.journal().clone()), order, blobs).await
}

/// An ended run's last steps may still be winding down, and what they say then belongs on the record that is inherited.
async fn once_left(host: &Host, run: &str) -> Result<Checkpoint, Error> {
    let ledger = host.ledger();
    let patience = ledger.now() + WINDING_DOWN;
    loop {
        let run = Checkpoint::recording_deadline(ledger, run).await?;
        let is_driven = run.is_driven().await?;
        let Some(lease) = run.state().driver.clone().filter(|_| is_driven) else { return Ok(run) };
        if ledger.now() >= patience {
            return Err(Refusal::Driven(lease).into());
        }
        ledger.clock().sleep_until(ledger.now() + LOOK_AGAIN).await;
    }
}

/// What depends on a step, in its own file and in each file that holds it.
async fn dependants(run: &Checkpoint, top: &Flow, from: &StepPath) -> Result<Vec<StepPath>, Error> {
    let mut paths: Vec<_> = std::iter::once(from.clone()).chain(from.ancestors()).collect();
    let mut flow = top.clone();
    let mut found = Vec::new();
    while let Some(path) = paths.pop() {
        let is_it = |name: &str| path.name() == name || path.name() == StepPath::condition(name);
        let Some(place) = flow.steps.iter().position(|step| is_it(&step.name)) else { break };
        let step = flow.steps[place].clone();
        let inner = if step.foreach.is_some() { paths.pop() } else { None };
        let holder = path.parent();
        // A `when` decides its step, or its item.
        let own = inner.as_ref().unwrap_or(&path);
        let decided = own.name().strip_suffix(&StepPath::condition("")).filter(|_| step.when.is_some());
        let decided = decided.map(|name| StepPath::under(own.parent().as_ref(), name)).transpose()?;
        let lineage = Lineage { run: run.clone(), flow: &flow, holder: holder.as_ref() };
        found.extend(
            lineage.dependants(place, inner.as_ref().map(|item| decided.as_ref().unwrap_or(item))).await?,
        );
        found.extend(decided);
        flow = match (step.action, run.state().steps.get(own).and_then(|step| step.plan)) {
            (StepBody::Workflow(inner), _) => inner,
            (_, Some(plan)) => record::load(run, plan).await?,
            _ => break,
        };
    }
    Ok(found)
}
