"""How a step fails, and why a call gives no value."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import cast

from ._records import Gate, WaitsFor


class Failure(Exception):
    """Raised by a step to say more than an ordinary exception can. It is transient.

    `retry_after` is the least wait before the next attempt: seconds, a duration, a time, or a `Retry-After`
    header as it came. `committed` says whether the work landed.
    `signature` and `state` are what the breaker compares.
    """

    kind = "transient"
    # For a subclass that has an `__init__` of its own.
    missing: Sequence[str] = ()
    retry_after: str | float | timedelta | datetime | None = None
    committed: bool | None = None
    signature: str | None = None
    state: str | None = None

    def __init__(
        self,
        message: str = "",
        *,
        missing: Iterable[str] = (),
        retry_after: str | float | timedelta | datetime | None = None,
        committed: bool | None = None,
        signature: str | None = None,
        state: str | None = None,
    ) -> None:
        super().__init__(message)
        # A flaw is reported with the failure. Raising it here would lose `committed`.
        several = isinstance(missing, Iterable) and not isinstance(missing, (str, bytes))
        self.missing = list(missing) if several else [cast(str, missing)]
        self.retry_after = retry_after
        self.committed = committed
        self.signature = signature
        self.state = state


class Unavailable(Failure):
    """A service is down, busy or out of quota for now. The step waits, and spends no attempt."""

    kind = "unavailable"


class DataGap(Failure):
    """The input lacks the values named in `missing`. A person is asked at once, and cannot just retry."""

    kind = "data-gap"


class Deterministic(Failure):
    """The step would fail the same way again, so a person is asked at once."""

    kind = "deterministic"


class Halt(BaseException):
    """A step can give no value just now. Let it pass through the workflow, like a cancellation."""


class Declined(BaseException):
    """A person has declined an approval or a question. Its workflow may catch this by name, and go on.

    If it does not, the run is rejected. `origin` is the approval, which is the `step` or lies in it.
    """

    step: str
    origin: str
    by: str
    note: str | None


class Error(Exception):
    """The base of all that recoup raises to its caller."""


class Waiting(Error):
    """Only a person can move the run, at one of `gates`, or a message. Run it again once one has."""

    gates: list[Gate]
    waits_for: list[WaitsFor]

    @property
    def gate(self) -> Gate:
        """The first open gate."""
        return self.gates[0]


class StepFailed(Error):
    """A step with `escalate=False` has failed for good. Its workflow may catch this, and go on.

    Every pass gets the same. `origin` is the step that failed. It may lie inside the `step` that was called.
    """

    step: str
    origin: str
    diagnosis: str
    message: str
    why: str


class Stopped(Error):
    """`Ledger.stop` was called. The run can be resumed."""


class NeedsCompensator(Error):
    """The run was rejected, and stays `compensating` until a host defines the step `name` again."""

    name: str


class Invalid(Error, ValueError):
    """Bad input, or a mistake in the host."""


class NoSuchRun(Error, LookupError):
    """The ledger has no run with this id."""


class Unusable(Error):
    """The ledger is damaged, full or out of reach."""


class Refused(Error):
    """The rules refuse it. Nothing has changed."""


class OverBudget(Refused):
    """A step charged more when its run was past its cost limit. Let it out: the iteration must stop."""


class Ended(Refused):
    """The run has ended, with this `status`."""

    status: str


class OtherInputs(Refused):
    """The id belongs to a run of another function, or with other values for `names`."""

    names: list[str]


class Driven(Refused):
    """Another process, thread or task drives the run."""


class NoSuchGate(Refused):
    """There is no such gate. The run's `open` gates are these."""

    open: list[str]


class Answered(Refused):
    """The gate has taken another response: `won`, from `by`."""

    won: str
    by: str


class Closed(Refused):
    """The gate closed when the run reached `status`."""

    status: str


class NotOffered(Refused):
    """The gate takes only `offers`."""

    offers: list[str]


class Disguised(Refused):
    """The response gives the step nothing new, so it would be a plain retry. The gate takes `offers`."""

    offers: list[str]
