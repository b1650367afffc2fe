"""The public names."""

from typing import TYPE_CHECKING

from ._context import Context as Context
from ._errors import *  # noqa: F403
from ._functions import AsyncStep as AsyncStep
from ._functions import Step as Step
from ._jobs import Call as Call
from ._jobs import Engines as Engines
from ._jobs import Report as Report
from ._ledger import AsyncLedger as AsyncLedger
from ._ledger import Ledger as Ledger
from ._ledger import open as open
from ._options import Budget as Budget
from ._options import Tier as Tier
from ._records import *  # noqa: F403
from ._run import AsyncRun as AsyncRun
from ._run import Run as Run

if not TYPE_CHECKING:
    __all__ = [
        name for name, it in dict(vars()).items() if getattr(it, "__module__", "").startswith("recoup")
    ]
