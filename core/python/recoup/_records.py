"""What the ledger reports. The fields are those of the command's JSON."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class PastFailure:
    """An earlier failure."""

    step: str
    attempt: int
    diagnosis: str
    message: str
    signature: str | None


@dataclass(frozen=True)
class PastResponse:
    """A response that has been consumed."""

    gate: str
    kind: str
    text: str | None
    instruction: str | None
    names: list[str]
    by: str
    note: str | None
    proof: str = "claim"


@dataclass(frozen=True)
class Budgets:
    """What a step, and its run, have left."""

    attempts_left: int
    escalations_left: int
    cost_left: float | None
    deadline: str | None


@dataclass(frozen=True)
class Difference:
    """An argument, or an approval's `question` or `artifacts`, that is not as it is on record."""

    name: str
    was: Any
    now: Any


@dataclass(frozen=True)
class Gate:
    """An open question to a person. `commands` holds one command line for each of its `offers`."""

    id: str
    run: str
    pool: str | None
    step: str
    item: str | None
    state: str
    tier: int | None
    diagnosis: str
    signature: str | None
    offers: list[str]
    message: str
    why: str
    missing: list[str]
    artifacts: Any
    differences: list[Difference]
    failures: list[PastFailure]
    inputs: dict[str, str]
    responses: list[PastResponse]
    budgets: Budgets
    opened: str
    climbs: str | None
    signal_error: str | None
    commands: list[str]
    schema: dict[str, Any] | None = None
    alike: list[str] = field(default_factory=list)
    text: str = ""
    obstacle: str | None = None
    stays: list[str] = field(default_factory=list)
    url: str | None = None
    is_shortened: bool = False


@dataclass(frozen=True)
class PassedOver:
    """A candidate engine, and the fact that excluded it."""

    engine: str
    why: str


@dataclass(frozen=True)
class Tried:
    """One attempt of a job."""

    engine: str
    ending: str | None
    reason: str
    rerouted_from: str | None
    passed_over: list[PassedOver]
    committed: bool
    seconds: float | None
    cost: float | None
    tokens: int | None
    patch: str | None
    originals: str | None
    denials: list[str] = field(default_factory=list)
    returns: str | None = None


@dataclass(frozen=True)
class JobStop:
    """Why a job failed, and what would have let it go on."""

    reason: str
    message: str
    passed_over: list[PassedOver]
    remedies: list[str]


@dataclass(frozen=True)
class Dispatched:
    """How a job ended: `finished`, `failed` or `interrupted`. It prints as its chain."""

    job: str
    status: str
    result: Any
    chain: list[Tried]
    stop: JobStop | None
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class StepReport:
    """One step of a run."""

    path: str
    item: str | None
    status: str
    attempts: int
    artifact: Any
    gap: bool
    in_doubt: bool
    cost: float | None
    chain: list[Tried] = field(default_factory=list)
    waits: int = 0


@dataclass(frozen=True)
class UndoReport:
    """One piece of work that has a compensator."""

    step: str
    in_doubt: bool
    status: str
    error: str | None


@dataclass(frozen=True)
class WaitsFor:
    """What a step waits for: a `person`, `message`, `sleep`, `retry`, `service`, `engine` or `pool`."""

    kind: str
    step: str
    until: str | None
    gate: str | None
    topic: str | None
    engine: str | None
    pool: str | None


@dataclass(frozen=True)
class PoolReport:
    """Where a pool stands. `spent` is for this period, which ends at `turns`. `waiting` counts runs."""

    pool: str
    cost: float | None
    per: str | None
    concurrency: int | None
    rate: str | None
    spent: float
    reserved: float
    running: int
    waiting: int
    turns: str | None
    closed_until: str | None
    in_doubt: bool


@dataclass(frozen=True)
class RunReport:
    """A run's checkpoint. `undriven` says why nothing drives it, if it is unfinished and nothing does."""

    run: str
    status: str
    undriven: str | None
    steps: list[StepReport]
    gates: list[Gate]
    cost: float
    attempts_without_cost: int
    deadline: str | None
    compensations: list[UndoReport]
    on_end_error: str | None
    waits_for: list[WaitsFor] = field(default_factory=list)
    messages_held: int = 0
    inputs: dict[str, str] = field(default_factory=dict)
    predecessors: list[str] = field(default_factory=list)
    successor: str | None = None


@dataclass(frozen=True)
class Compensation:
    """What a compensator is given. `artifact` is `None` if the work only may have landed."""

    run: str
    step: str
    artifact: Any
    in_doubt: bool
    key: str
    attempt: int
    inputs: dict[str, str]


@dataclass(frozen=True)
class Inherited:
    """What becomes of a step in a successor. Its `action` is `keep`, `run`, or `ask` if a person is asked."""

    step: str
    item: str | None
    action: str


@dataclass(frozen=True)
class Successor:
    """The `run` that goes on from a `previous` one, with the steps that the earlier run met."""

    run: str
    previous: str
    steps: list[Inherited]


@dataclass(frozen=True)
class Event:
    """One line of a run's history. `event` is the event itself, as `recoup history --json` gives it."""

    run: str
    at: str
    subject: str
    text: str
    event: Any

    @property
    def kind(self) -> str:
        """Such as `attempt-failed`, `gate-opened` or `ended`."""
        return self.event if isinstance(self.event, str) else str(next(iter(self.event)))


@dataclass(frozen=True)
class Restarted:
    """Comes in an agent's stream when a model's answer has broken off, and starts again."""

    step: str
    type: str = "recoup.restarted"
