"""A recovery ledger for agent workflows.

Wrap a function as a step, and run it under an id. What it has spent stays spent, whatever crashes.
"""

from ._context import Context
from ._errors import (
    Answered,
    Closed,
    DataGap,
    Deterministic,
    Disguised,
    Driven,
    Ended,
    Error,
    Failure,
    Halt,
    Invalid,
    NeedsCompensator,
    NoSuchGate,
    NoSuchRun,
    NotOffered,
    OtherInputs,
    Refused,
    Stopped,
    Unusable,
    Waiting,
)
from ._functions import AsyncStep, Step
from ._jobs import Call, Engines, Report
from ._ledger import AsyncLedger, Ledger, open
from ._options import Budget, Tier
from ._records import Compensation, Dispatched, Gate, PastFailure, PastResponse, RunReport, StepReport, Tried
from ._run import AsyncRun, Run

__all__ = [
    "Answered",
    "AsyncLedger",
    "AsyncRun",
    "AsyncStep",
    "Budget",
    "Call",
    "Closed",
    "Compensation",
    "Context",
    "DataGap",
    "Deterministic",
    "Disguised",
    "Dispatched",
    "Driven",
    "Ended",
    "Engines",
    "Error",
    "Failure",
    "Gate",
    "Halt",
    "Invalid",
    "Ledger",
    "NeedsCompensator",
    "NoSuchGate",
    "NoSuchRun",
    "NotOffered",
    "OtherInputs",
    "PastFailure",
    "PastResponse",
    "Refused",
    "Report",
    "Run",
    "RunReport",
    "Step",
    "StepReport",
    "Stopped",
    "Tier",
    "Tried",
    "Unusable",
    "Waiting",
    "open",
]
