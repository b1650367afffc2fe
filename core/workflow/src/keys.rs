//! The keys of a workflow file.

use recoup_common::text::fields::Shape::*;
use recoup_common::text::fields::{Key, key};

const POSITIVE: recoup_common::text::fields::Shape = Count { least: 1 };

/// The keys of a workflow file.
pub const FILE: &[Key] = &[
    key(
        "name",
        Text,
        "The workflow's name, with which the id of each run begins. The default is the file's name.",
    ),
    key(
        "env",
        Texts,
        "The environment variables that must be set and not empty. If one is missing, nothing starts and no attempt is used.",
    ),
    key(
        "on_end",
        Program,
        "A command that is run at least once when the run ends. It reads how the run ended as JSON on standard input.",
    ),
    key("on_end_timeout", Duration, "The time limit for each try at `on_end`. The default is 30s."),
    key("jobs", POSITIVE, "The number of steps that may run at once, unless the run is given `--jobs`."),
    key("budget", Table(BUDGET), "The limits on what the run may try and spend."),
    key(
        "tier",
        Tables(TIER),
        "The tiers through which an unanswered gate passes, in order. If a gate needs more tiers than are listed, the last is used again. The last is also notified when a gate parks.",
    ),
    key(
        "pool",
        Named(POOL),
        "Each pool is a named limit that runs share. A declaration can lower its limits, and not raise them.",
    ),
    key("step", Tables(STEP), "The steps of the workflow."),
];

const BUDGET: &[Key] = &[
    key(
        "iterations",
        POSITIVE,
        "The number of drafts that one attempt may give to its verifier. The default is 3.",
    ),
    key(
        "attempts",
        POSITIVE,
        "The number of attempts that one step may make, over all generations. The default is 3.",
    ),
    key(
        "generations",
        POSITIVE,
        "The number of times that a sub-workflow may be run from its first step. The default is 3.",
    ),
    key(
        "waits",
        Count { least: 0 },
        "The number of times that one step may wait for a service that is unavailable. The default is 12, or 0 with `attempts = 1`.",
    ),
    key(
        "escalations",
        Count { least: 0 },
        "The number of tiers that the gates of one step may use before they park. The default is 2.",
    ),
    key("cost", Amount, "The amount that the whole run may spend. By default there is no limit."),
    key("pools", Texts, "The pools that every step is in."),
    key(
        "timeout",
        Duration,
        "The time limit for the whole run, including the time that it waits for people. The default is 7d.",
    ),
    key(
        "backoff",
        Duration,
        "The wait before the first automatic retry. It doubles for each further one. The default is 1s.",
    ),
];

const POOL: &[Key] = &[
    key("cost", Amount, "The amount that all the steps in the pool may spend together, in each period."),
    key(
        "per",
        Choice(&["hour", "day", "week", "month"]),
        "The period of `cost`, in UTC. By default the limit is for ever.",
    ),
    key("concurrency", POSITIVE, "The number of iterations in the pool that may run at once, over all runs."),
    key(
        "rate",
        Text,
        "The number of iterations that may start in any stretch of some time, such as `60/1m`.",
    ),
];

const TIER: &[Key] = &[
    key(
        "wait",
        Duration,
        "The time that a person has to answer before the gate moves on. The default is 1h.",
    ),
    key(
        "notify",
        Program,
        "A command that tells people of a gate. It reads the gate as JSON on standard input, and must finish within 30s.",
    ),
];

const FIELD: &[Key] = &[
    key("type", Choice(&["text", "number", "integer", "boolean"]), "The sort of value. The default is text."),
    key("choices", Texts, "The only texts that the value may be."),
    key("default", Scalar, "The value if the answer gives none. A field with no default must be given."),
    key("minimum", Number, "The least that a number may be."),
    key("maximum", Number, "The most that a number may be."),
    key("description", Text, "What a person is told of the field."),
];

const STEP: &[Key] = &[
    key("name", Text, "The step's name, which may hold letters, digits, `.`, `_` and `-`."),
    key("run", Program, "The command to run, as a shell line or a list of arguments."),
    key("workflow", Text, "The file of a workflow to run as this step."),
    key(
        "generate",
        Program,
        "A command that prints a workflow to run as this step. It is run again for each generation.",
    ),
    key("approval", Text, "A question that a person must approve."),
    key("ask", Text, "A question that a person answers by filling in `fields`."),
    key("fields", Named(FIELD), "The values that an `ask` wants, each under its name."),
    key(
        "revises",
        Texts,
        "The steps that an `instruct` here sends back, and that a `decline` compensates. The default is the steps that this one needs.",
    ),
    key("notify", Program, "A command that tells people of this step's gate, in place of the last tier's."),
    key(
        "sleep",
        Duration,
        "A time to wait. The moment at which it ends is recorded once, and outlasts any restart.",
    ),
    key(
        "receive",
        Text,
        "A topic on which to wait for one message, which `recoup send` sends. The message is the step's artifact.",
    ),
    key("engine", Texts, "The engine that gets the brief, or a list of engines to try in order."),
    key("brief", Text, "The task that the engine is given."),
    key("require", Texts, "Only engines whose cards list all of these under `guarantees` are used."),
    key("need", Texts, "Engines whose cards list any of these under `lacks` are skipped."),
    key(
        "touches",
        Texts,
        "The topics of the job that an engine may refuse, as cards name them under `fences` and `clears`.",
    ),
    key("isolate", Flag, "If true, each attempt works in a private view of the repository."),
    key(
        "branch",
        Text,
        "The branch on which the work is delivered as a commit. Setting it isolates the step. `{item}` and `{run}` are filled in.",
    ),
    key("base", Text, "The revision that the branch starts from. The default is HEAD."),
    key(
        "setup",
        Program,
        "A command that prepares each isolated workspace. Nothing that it makes is delivered.",
    ),
    key("wall", Duration, "The time limit for all the job's attempts together."),
    key(
        "stall",
        Duration,
        "An engine that gives no sign of life for this long is stopped, and counts as `died`. This overrides the `stall` of every card.",
    ),
    key("needs", Texts, "The steps that must complete first. The default is the step above."),
    key(
        "when",
        Program,
        "A command that must print `true` or `false`. If it prints `false`, the step is skipped. With `foreach`, it is asked for each item.",
    ),
    key(
        "foreach",
        Text,
        "The name of a step whose artifact is a list. This step runs once for each element, or for each line that is not empty.",
    ),
    key(
        "item_id",
        Text,
        "The field that identifies each JSON item. By default an item is known by its whole value.",
    ),
    key("concurrency", POSITIVE, "The number of this step's items that may be under way at once."),
    key(
        "verify",
        Program,
        "A command that reads the artifact and checks it. Exit status 0 accepts it. Otherwise the command's output is given to the next iteration as a critique.",
    ),
    key(
        "compensate",
        Program,
        "A command that undoes the step's work if that is sent back or declined, or if the run is rejected. It reads the step's artifact.",
    ),
    key(
        "timeout",
        Durations,
        "The time limit for each attempt. With a list of rising limits, each timeout moves the step to the next one. For a `receive`, it is the longest wait for a message.",
    ),
    key(
        "irreversible",
        Flag,
        "If true, a failed attempt may have taken effect, so a person is asked before any retry, unless the attempt reports `committed: false`.",
    ),
    key("optional", Flag, "If true, a person may let the run go on without this step."),
    key(
        "escalate",
        Flag,
        "If false, a failure that would open a gate leaves the step as a gap instead. The step must be `optional`.",
    ),
    key(
        "cost",
        Amount,
        "The most that one iteration should cost. That much is reserved before it starts. The default is the most that steps like it have cost.",
    ),
    key("pools", Texts, "The pools that this step is in, besides those under `[budget]`."),
    key("iterations", POSITIVE, "This step's limit of iterations, in place of the run's."),
    key("attempts", POSITIVE, "This step's limit of attempts, in place of the run's."),
    key("generations", POSITIVE, "This step's limit of generations, in place of the run's."),
    key(
        "waits",
        Count { least: 0 },
        "This step's limit of waits for an unavailable service or an exhausted engine, in place of the run's.",
    ),
    key("backoff", Duration, "This step's wait before its first automatic retry, in place of the run's."),
];

/// Each kind of step, and the keys that it takes besides those of [`EVERY_KIND`].
pub const KINDS: &[(&str, &[&str])] = &[
    (
        "run",
        &[
            "foreach",
            "item_id",
            "concurrency",
            "verify",
            "compensate",
            "timeout",
            "irreversible",
            "optional",
            "escalate",
            "iterations",
            "attempts",
            "waits",
            "backoff",
            "cost",
            "pools",
        ],
    ),
    (
        "workflow",
        &[
            "foreach",
            "item_id",
            "concurrency",
            "compensate",
            "optional",
            "escalate",
            "generations",
            "backoff",
        ],
    ),
    (
        "generate",
        &[
            "foreach",
            "item_id",
            "concurrency",
            "compensate",
            "timeout",
            "optional",
            "escalate",
            "generations",
            "waits",
            "backoff",
            "cost",
            "pools",
        ],
    ),
    (
        "engine",
        &[
            "brief",
            "require",
            "need",
            "touches",
            "isolate",
            "branch",
            "base",
            "setup",
            "wall",
            "stall",
            "foreach",
            "item_id",
            "concurrency",
            "verify",
            "compensate",
            "timeout",
            "irreversible",
            "optional",
            "escalate",
            "iterations",
            "attempts",
            "waits",
            "backoff",
            "cost",
            "pools",
        ],
    ),
    ("approval", &["foreach", "item_id", "concurrency", "revises", "notify"]),
    ("ask", &["fields", "foreach", "item_id", "concurrency", "revises", "notify"]),
    ("sleep", &["foreach", "item_id", "concurrency"]),
    ("receive", &["foreach", "item_id", "concurrency", "timeout", "optional", "escalate"]),
];

/// The keys that every kind of step takes.
pub const EVERY_KIND: [&str; 3] = ["name", "needs", "when"];

pub(crate) fn of_a_step() -> impl Iterator<Item = &'static str> {
    STEP.iter().map(|key| key.name)
}
