//! The keys of a workflow file.

use recoup_common::text::fields::Shape::*;
use recoup_common::text::fields::{Key, key};

const POSITIVE: recoup_common::text::fields::Shape = Count { least: 1 };

/// The keys of a workflow file.
pub const FILE: &[Key] = &[
    key("name", Text, "Starts the id of each run. The default is the file's name."),
    key("env", Texts, "Environment variables that the driver must have before any attempt is charged."),
    key("on_end", Program, "Is told, at least once, how the run ended, as JSON on standard input."),
    key("on_end_timeout", Duration, "A time limit for each try at `on_end`. Default 30s."),
    key("jobs", POSITIVE, "How many steps may run at once, unless the run is given `--jobs`."),
    key("budget", Table(BUDGET), "The run's limits."),
    key("tier", Tables(TIER), "The ladder. The last tier listed serves any further ones, and the park."),
    key("step", Tables(STEP), "The steps."),
];

const BUDGET: &[Key] = &[
    key("iterations", POSITIVE, "Plan-and-verify cycles in one attempt. Default 3."),
    key("attempts", POSITIVE, "Attempts of one step, over all generations. Default 3."),
    key("generations", POSITIVE, "Executions of one sub-workflow. Default 3."),
    key("escalations", Count { least: 0 }, "Tiers that one step may use before its gate parks. Default 2."),
    key("cost", Amount, "What the whole run may spend. No limit by default."),
    key("timeout", Duration, "How long the run may live, also while it waits. Default 7d."),
    key("backoff", Duration, "The first wait between automatic attempts. Default 1s."),
];

const TIER: &[Key] = &[
    key("wait", Duration, "How long a person has to answer. Default 1h."),
    key("notify", Program, "Gets the gate as JSON on standard input, and has 30s."),
];

const STEP: &[Key] = &[
    key("name", Text, "The step's name: letters, digits, `.`, `_` and `-`."),
    key("run", Program, "A shell line, or a list of arguments."),
    key("workflow", Text, "A sub-workflow's file."),
    key("generate", Program, "Prints a sub-workflow, for each generation."),
    key("approval", Text, "A question that a person must approve."),
    key("engine", Texts, "The engine that gets the brief, or a list to try in order."),
    key("brief", Text, "What the engine is asked to do."),
    key("require", Texts, "What an engine's card must guarantee."),
    key("need", Texts, "What an engine's card must not lack."),
    key("touches", Texts, "The fences that the job touches, which may explain a refusal."),
    key("isolate", Flag, "Each attempt works in a private view of the repository."),
    key(
        "branch",
        Text,
        "Isolates, and delivers a commit on this branch. `{item}` and `{run}` are filled in.",
    ),
    key("base", Text, "The revision that the branch starts from. Default HEAD."),
    key("setup", Program, "Prepares each isolated workspace. Nothing that it makes is delivered."),
    key("wall", Duration, "A limit on the time of the job's attempts together."),
    key(
        "stall",
        Duration,
        "How long an engine may give no sign of life before it has died. It replaces each card's.",
    ),
    key("needs", Texts, "The steps that must complete first. The default is the step above."),
    key("foreach", Text, "Runs the step once for each element, or non-empty line, of this step's artifact."),
    key(
        "item_id",
        Text,
        "The field that identifies each JSON item. By default an item is known by its whole value.",
    ),
    key("concurrency", POSITIVE, "How many of its items may be under way at once."),
    key("verify", Program, "Reads the artifact. Exit 0 accepts it; otherwise its output is the critique."),
    key("compensate", Program, "Undoes the step if the run is rejected. Reads the artifact."),
    key("timeout", Durations, "A time limit for each attempt, or a rising list of them."),
    key("irreversible", Flag, "A failure is in doubt unless it says `committed: false`."),
    key("optional", Flag, "A person may let the run go on without it."),
    key("iterations", POSITIVE, "Its own limit of iterations."),
    key("attempts", POSITIVE, "Its own limit of attempts."),
    key("generations", POSITIVE, "Its own limit of generations."),
    key("backoff", Duration, "Its own first wait between attempts."),
];

/// Each kind of step, and the keys that it takes besides `name` and `needs`.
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
            "iterations",
            "attempts",
            "backoff",
        ],
    ),
    ("workflow", &["foreach", "item_id", "concurrency", "compensate", "optional", "generations", "backoff"]),
    (
        "generate",
        &["foreach", "item_id", "concurrency", "compensate", "timeout", "optional", "generations", "backoff"],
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
            "iterations",
            "attempts",
        ],
    ),
    ("approval", &["foreach", "item_id", "concurrency"]),
];

pub(crate) fn of_a_step() -> impl Iterator<Item = &'static str> {
    STEP.iter().map(|key| key.name)
}
