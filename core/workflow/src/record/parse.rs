//! Reading a workflow file. Every mistake is found here, before anything runs.

use super::sharing::Sharing;
use super::{Flow, JobDefinition, StartedWith, StepBody, StepDefinition, Tier, Workflow};
use super::{graph, review};
use crate::keys;
use recoup_common::text::fields::{Field, Fields};
use recoup_common::text::{Diagnostic, Source, fields};
use recoup_engines::cards;
use recoup_engines::cards::Cards;
use recoup_ledger::Error;
use recoup_projector::{self as rules, Budget, Limits, Span, StepPath};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub(crate) const MOST_STEPS: usize = 10_000;
pub(crate) const DEEPEST: usize = 16;

type Read<T> = Result<T, Diagnostic>;

impl Workflow {
    /// Reads and checks a workflow file, and the sub-workflow files that it names.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let source = Source::read(path.as_ref()).map_err(Error::Invalid)?;
        let file = std::path::absolute(&path).map_err(|error| Error::Invalid(error.to_string()))?;
        let file = folder_of(&file).join(file.file_name().unwrap_or_default());
        let value = fields::parse(&source)?;
        let top = Fields::of_file(&source, &value, keys::FILE)?;
        if let Some(field) = top.get("on_end_timeout").filter(|_| top.get("on_end").is_none()) {
            return Err(field
                .error("there is no `on_end` to limit", "`on_end_timeout` goes with `on_end`")
                .into());
        }
        let stem = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let budget = top.read("budget", |field| budget(&field.fields()?))?.unwrap_or_default();
        let sharing = Sharing::read(&top, &budget)?;
        let mut reader = Reader {
            open: vec![file.clone()],
            depth: 0,
            steps: 0,
            bytes: 0,
            timeout: budget.timeout,
            sharing,
        };
        Ok(Self {
            name: top.read("name", Field::text)?.unwrap_or(stem),
            budget,
            tiers: top.read_each("tier", |field| tier(&field.fields()?))?,
            env: top.read_each("env", Field::word)?,
            on_end: top.read("on_end", Field::program)?,
            on_end_timeout: top.read("on_end_timeout", Field::time_limit)?,
            slots: top.read("jobs", Field::count)?,
            start: StartedWith::default(),
            relocation: None,
            flow: reader.flow(&top, folder_of(&file))?,
            declared_pools: reader.sharing.declared,
            pools: reader.sharing.pools,
            file,
        })
    }
}

/// Checks what a generator printed, as a sub-workflow that lies `depth` deep.
pub(crate) fn generated(output: Vec<u8>, folder: &Path, depth: usize, timeout: Span) -> Result<Flow, String> {
    let source = Source::new("the generated workflow".into(), output)?;
    let mut reader =
        Reader { open: Vec::new(), depth, steps: 0, bytes: 0, timeout, sharing: Sharing::default() };
    reader.inner_file(&source, folder.to_owned()).map_err(|error| error.to_string())
}

/// Resolved, so that one file has one record from wherever it is named.
fn folder_of(file: &Path) -> PathBuf {
    let folder = file.parent().unwrap_or(file);
    folder.canonicalize().unwrap_or_else(|_| folder.to_owned())
}

fn budget(fields: &Fields<'_>) -> Read<Budget> {
    let default = Budget::default();
    let limits = limits(fields)?;
    Ok(Budget {
        iterations: limits.iterations.unwrap_or(default.iterations),
        attempts: limits.attempts.unwrap_or(default.attempts),
        generations: limits.generations.unwrap_or(default.generations),
        backoff: limits.backoff.unwrap_or(default.backoff),
        waits: limits.waits,
        escalations: fields.read("escalations", Field::count)?.unwrap_or(default.escalations),
        cost: fields.read("cost", Field::amount)?,
        timeout: fields.read("timeout", Field::time_limit)?.unwrap_or(default.timeout),
    })
}

fn limits(fields: &Fields<'_>) -> Read<Limits> {
    Ok(Limits {
        iterations: fields.read("iterations", Field::count)?,
        attempts: fields.read("attempts", Field::count)?,
        generations: fields.read("generations", Field::count)?,
        backoff: fields.read("backoff", Field::duration)?,
        waits: fields.read("waits", Field::count)?,
    })
}

fn tier(fields: &Fields<'_>) -> Read<Tier> {
    let wait = fields.read("wait", Field::time_limit)?.unwrap_or(rules::Tier::default().wait);
    Ok(Tier { wait, notify: fields.read("notify", Field::program)? })
}

/// Counts over all the files of one workflow, so that files which name each other stay in bounds.
struct Reader {
    open: Vec<PathBuf>,
    depth: usize,
    steps: usize,
    bytes: usize,
    /// The run's, which no sleep may outlast.
    timeout: Span,
    sharing: Sharing,
}

impl Reader {
    fn flow(&mut self, file: &Fields<'_>, folder: PathBuf) -> Read<Flow> {
        let tables = file.read_each("step", Field::fields)?;
        if tables.is_empty() {
            return Err(file.error("there is no step", "add a [[step]] with a `name` and a `run`"));
        }
        let engine = tables.iter().find_map(|table| table.get("engine"));
        let read_cards = |engine: Field<'_>| match Cards::of_folder(&folder) {
            Ok(cards) => Ok(cards),
            Err(Error::File(mistake)) => Err(mistake),
            Err(error) => Err(engine.error(&error.to_string(), "")),
        };
        let mut steps = Vec::new();
        let cards = engine.map(read_cards).transpose()?;
        for table in &tables {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                return Err(
                    table.error("this step is past the limit of 10,000", "sub-workflows' steps count too")
                );
            }
            let step = self.step(table, &folder, cards.as_ref())?;
            self.sharing.check_prices(&step, table, cards.as_ref())?;
            steps.push(step);
        }
        graph::link(&tables, &mut steps)?;
        review::link(&tables, &mut steps)?;
        check_conditions(&tables, &steps)?;
        let isolates = |step: &StepDefinition| matches!(&step.action, StepBody::Engine(job) if job.isolate);
        if let Some((table, _)) = tables.iter().zip(&steps).find(|(_, step)| isolates(step)) {
            recoup_engines::isolation::top(&folder).map_err(|why| table.error(&why, ""))?;
        }
        Ok(Flow { folder, steps, cards })
    }

    fn step(&mut self, fields: &Fields<'_>, folder: &Path, cards: Option<&Cards>) -> Read<StepDefinition> {
        let name = fields.read("name", Field::word)?;
        let name = name.ok_or_else(|| fields.error("this step has no name", "add name = \"…\""))?;
        let kind = kind(fields)?;
        if let ("workflow" | "generate", DEEPEST..) = (kind.name(), self.depth) {
            return Err(kind.error("this sub-workflow is past the limit of 16 deep", ""));
        }
        let timeouts = fields.read_each("timeout", Field::time_limit)?;
        if let Some(field) = fields.get("timeout").filter(|_| !timeouts.is_sorted_by(|a, b| a < b)) {
            return Err(field.error("these time limits do not rise", "make each longer than the one before"));
        }
        let of_items = fields.get("item_id").or(fields.get("concurrency"));
        if let Some(field) = of_items.filter(|_| fields.get("foreach").is_none()) {
            return Err(
                field.error("this step has no items", &format!("`{}` goes with `foreach`", field.name()))
            );
        }
        let optional = fields.read("optional", Field::flag)?.unwrap_or_default();
        let gives_up = fields.read("escalate", Field::flag)? == Some(false);
        if let Some(field) = fields.get("escalate").filter(|_| gives_up && !optional) {
            return Err(
                field.error("the run would go on without this step", "if it may, add optional = true")
            );
        }
        Ok(StepDefinition {
            name,
            needs: Vec::new(),
            foreach: None,
            item_id: fields.read("item_id", Field::text)?,
            concurrency: fields.read("concurrency", Field::count)?,
            action: match kind.name() {
                "run" => StepBody::Run(kind.program()?),
                "generate" => StepBody::Generate(kind.program()?),
                "approval" | "ask" => StepBody::Approval(kind.text()?),
                "sleep" => StepBody::Sleep(self.sleep(kind)?),
                "receive" => StepBody::Receive(topic(fields, kind)?),
                "engine" => StepBody::Engine(definition(fields, kind, cards)?),
                _ => StepBody::Workflow(self.sub_workflow(kind, folder)?),
            },
            verify: fields.read("verify", Field::program)?,
            compensate: fields.read("compensate", Field::program)?,
            limits: limits(fields)?,
            timeouts,
            irreversible: fields.read("irreversible", Field::flag)?.unwrap_or_default(),
            optional,
            gives_up,
            when: fields.read("when", Field::program)?,
            cost: fields.read("cost", Field::amount)?,
            pools: fields.read_each("pools", Field::named)?,
            revises: None,
            form: fields.get("ask").map(|ask| review::form(ask, fields)).transpose()?,
            notify: fields.read("notify", Field::program)?,
        })
    }

    fn sleep(&self, field: Field<'_>) -> Read<Span> {
        let span = field.duration()?;
        if span >= self.timeout {
            let message = format!("this sleep would outlast the run's `timeout` of {}", self.timeout);
            return Err(field.error(&message, "set a longer `timeout` under [budget]"));
        }
        Ok(span)
    }

    fn sub_workflow(&mut self, field: Field<'_>, folder: &Path) -> Read<Flow> {
        let path = folder.join(field.text()?);
        let source =
            Source::read(&path).map_err(|why| field.error(&why, "the path starts at this file's folder"))?;
        let file = folder_of(&path).join(path.file_name().unwrap_or_default());
        self.bytes += source.text.len();
        if self.open.contains(&file) {
            return Err(field
                .error("this workflow includes itself", "a sub-workflow cannot name a file that names it"));
        } else if self.bytes > recoup_common::LARGEST_VALUE {
            return Err(field.error("the sub-workflows together are past the limit of 64 MiB", ""));
        }
        self.open.push(file);
        self.depth += 1;
        let flow = self.inner_file(&source, folder_of(&path))?;
        self.depth -= 1;
        self.open.pop();
        Ok(flow)
    }

    fn inner_file(&mut self, source: &Source, folder: PathBuf) -> Read<Flow> {
        let value = fields::parse(source)?;
        let file = Fields::of_file(source, &value, keys::FILE)?;
        file.read("name", Field::text)?;
        if let Some(field) = ["budget", "pool", "tier", "env", "on_end", "on_end_timeout", "jobs"]
            .into_iter()
            .find_map(|name| file.get(name))
        {
            let message = format!("a sub-workflow cannot have `{}`", field.name());
            return Err(field.error(&message, "it belongs to the run, so move it to the top file"));
        }
        self.flow(&file, folder)
    }
}

/// A `when` is asked by a step of its own, whose name must be free.
fn check_conditions(tables: &[Fields<'_>], steps: &[StepDefinition]) -> Read<()> {
    let names: HashSet<_> = steps.iter().map(|step| step.name.as_str()).collect();
    for (field, step) in tables.iter().zip(steps).filter_map(|(table, step)| Some((table.get("when")?, step)))
    {
        let name = StepPath::condition(&step.name);
        if names.contains(name.as_str()) || rules::check_name(&name).is_err() {
            let message =
                format!("this is asked by a step named `{name}`, and that name is taken or too long");
            return Err(field.error(&message, "rename the step"));
        }
    }
    Ok(())
}

fn topic(fields: &Fields<'_>, receive: Field<'_>) -> Read<rules::Label> {
    match fields.get("timeout").filter(|field| field.each().len() > 1) {
        Some(field) => Err(field.error("a receive takes one time limit", "write it like timeout = \"1h\"")),
        None => receive.named(),
    }
}

fn definition(fields: &Fields<'_>, engine: Field<'_>, cards: Option<&Cards>) -> Read<JobDefinition> {
    let known = || cards.into_iter().flat_map(|cards| cards.engines.keys());
    let engines = fields.read_each("engine", |field| match field.named()? {
        name if known().any(|known| *known == name) => Ok(name.to_string()),
        name => Err(field.error(&format!("the engine {name} has no card"), &cards::lacking(&name, known()))),
    })?;
    if engines.is_empty() {
        return Err(engine.error("this step names no engine", "write it like engine = \"codex\""));
    } else if let Some(field) = fields.get("timeout").filter(|field| field.each().len() > 1) {
        return Err(field.error(
            "an engine step takes one time limit",
            "for a longer one after a timeout, give a later engine's card a longer `timeout`",
        ));
    }
    let branch = branch(fields)?;
    let isolate = fields.read("isolate", Field::flag)?.unwrap_or(branch.is_some());
    if let Some(field) = fields.get("isolate").filter(|_| branch.is_some() && !isolate) {
        return Err(field.error("a step with a `branch` is always isolated", "remove this line"));
    }
    if let Some(field) = fields.get("setup").filter(|_| !isolate) {
        return Err(field.error("`setup` prepares an isolated workspace", "add isolate = true"));
    }
    let brief = fields.read("brief", Field::text)?;
    Ok(JobDefinition {
        engines,
        brief: brief.ok_or_else(|| engine.error("this step has no brief", "add brief = \"…\""))?,
        require: fields.read_each("require", Field::word)?,
        need: fields.read_each("need", Field::word)?,
        touches: fields.read_each("touches", Field::word)?,
        isolate,
        setup: fields.read("setup", Field::program)?,
        branch,
        base: fields.read("base", Field::text)?,
        wall: fields.read("wall", Field::time_limit)?,
        stall: fields.read("stall", Field::time_limit)?,
    })
}

fn branch(fields: &Fields<'_>) -> Read<Option<String>> {
    let Some(field) = fields.get("branch") else {
        return match fields.get("base") {
            Some(base) => Err(base.error("`base` says where a branch starts", "add branch = \"…\"")),
            None => Ok(None),
        };
    };
    let name = field.text()?;
    recoup_engines::branch::name::check(&name)
        .map_err(|why| field.error(&why, "write it like \"fix/{item}\""))?;
    if fields.get("foreach").is_some() && !name.contains(recoup_engines::branch::name::ITEM) {
        return Err(field.error("every item would deliver to this one branch", "put {item} in its name"));
    }
    Ok(Some(name))
}

/// The one key that says what a step does. A key that would mean nothing to it is refused.
fn kind<'a>(fields: &Fields<'a>) -> Read<Field<'a>> {
    let names: Vec<_> = keys::KINDS.iter().map(|(kind, _)| format!("`{kind}`")).collect();
    let mut kinds = keys::KINDS.iter().filter_map(|(kind, takes)| Some((fields.get(kind)?, *takes)));
    let (kind, takes) = kinds.next().ok_or_else(|| {
        fields.error("this step does nothing", &format!("give it one of {}", names.join(", ")))
    })?;
    if let Some((second, _)) = kinds.next() {
        return Err(second.error(
            &format!("this step has both `{}` and `{}`", kind.name(), second.name()),
            "split it in two",
        ));
    }
    let fits = |name: &&str| *name == kind.name() || keys::EVERY_KIND.contains(name) || takes.contains(name);
    match keys::of_a_step().filter(|name| !fits(name)).find_map(|name| fields.get(name)) {
        Some(field) => {
            let message = format!("`{}` does not apply to a step with `{}`", field.name(), kind.name());
            Err(field.error(&message, &format!("such a step takes needs, when, {}", takes.join(", "))))
        }
        None => Ok(kind),
    }
}
