"""What a host says of its steps, runs, jobs and engines. The rules hold the defaults."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any, Literal, TypedDict

from ._errors import Failure
from ._records import Compensation, Event, Gate, RunReport

Duration = str | timedelta


@dataclass(frozen=True)
class Pool:
    """A named limit that runs share. A declaration can lower its limits, and only `set_pool` raises them."""

    name: str
    _: KW_ONLY
    cost: float | None = None
    per: Literal["hour", "day", "week", "month"] | None = None
    concurrency: int | None = None
    rate: str | None = None
    """How fast iterations may start, such as `"60/1m"`."""


Pools = Pool | str | Sequence[Pool | str]


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A run's limits. They are recorded when it starts, and nothing resets them."""

    iterations: int | None = None
    attempts: int | None = None
    generations: int | None = None
    escalations: int | None = None
    cost: float | None = None
    timeout: Duration | None = None
    backoff: Duration | None = None
    waits: int | None = None
    pools: Pools = ()
    """The pools that all its steps are in."""


@dataclass(frozen=True)
class Tier:
    """A rung of the ladder. `notify` is called for each gate that reaches it, and may block for 30s."""

    wait: Duration
    notify: Callable[[Gate], object] | None = None


class RunOptions(TypedDict, total=False):
    budget: Budget
    tiers: Sequence[Tier]
    notifiers: Mapping[str, Callable[[Gate], object]]
    on_end: Callable[[RunReport], object] | None
    on_end_timeout: Duration
    on_event: Callable[[Event], object] | None
    diagnose: Callable[[Exception], Failure | None] | None
    wait: bool
    jobs: int


class _SharedOptions(RunOptions, total=False):
    name: str
    many: bool
    ignore: str | Sequence[str]
    backoff: Duration
    escalate: bool
    compensate: Callable[[Compensation], object] | None


# `optional` changes the type of a call, so the decorators take it apart from these.
class RequiredWorkflowOptions(_SharedOptions, total=False):
    generations: int


class RequiredStepOptions(_SharedOptions, total=False):
    attempts: int
    iterations: int
    waits: int
    timeout: Duration | Sequence[Duration]
    cost: float
    pools: Pools
    verify: Callable[[Any], object] | None
    irreversible: bool


class WorkflowOptions(RequiredWorkflowOptions, total=False):
    optional: bool


class StepOptions(RequiredStepOptions, total=False):
    optional: bool


class RequiredOptions(RequiredStepOptions, RequiredWorkflowOptions):
    pass


class AnyOptions(StepOptions, WorkflowOptions):
    pass


class JobOptions(TypedDict, total=False):
    require: str | Sequence[str]
    need: str | Sequence[str]
    touches: str | Sequence[str]
    attempts: int
    wait: bool
    waits: int
    wall: Duration
    stall: Duration
    timeout: Duration
    irreversible: bool
    isolate: bool
    branch: str
    base: str
    setup: str
    folder: str | os.PathLike[str] | None


class Card(TypedDict, total=False):
    timeout: Duration
    context: int
    fallback: str | Sequence[str]
    guarantees: str | Sequence[str]
    lacks: str | Sequence[str]
    fences: str | Sequence[str]
    clears: str | Sequence[str]


def check(options: Mapping[str, object], shape: type, of: str) -> None:
    """A misspelt limit must not pass for no limit."""
    for name in options.keys() - shape.__annotations__:
        raise TypeError(f"{name} is not an option of {of}; it has {', '.join(shape.__annotations__)}")
