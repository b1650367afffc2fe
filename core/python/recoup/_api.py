"""The public names."""

from typing import TYPE_CHECKING

from ._context import Context as Context
from ._errors import *  # noqa: F403
from ._functions import AsyncStep as AsyncStep, Step as Step
from ._handles import AsyncRunHandle as AsyncRunHandle, RunHandle as RunHandle
from ._jobs import Call as Call, Engines as Engines, Report as Report
from ._ledger import (
    AsyncLedger as AsyncLedger,
    Ledger as Ledger,
    ledger as ledger,
    open as open,
    step as step,
    workflow as workflow,
)
from ._options import Budget as Budget, Pool as Pool, Tier as Tier
from ._protect import protect as protect
from ._questions import Answer as Answer
from ._records import *  # noqa: F403
from ._run import AsyncRun as AsyncRun, Run as Run
from ._worker import Worker as Worker

if not TYPE_CHECKING:
    __all__ = [
        name for name, it in dict(vars()).items() if getattr(it, "__module__", "").startswith("recoup")
    ]
