"""A ledger for one test: in memory, with a virtual clock, and with failures and answers to order."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ._failures import describe, diagnosed
from ._host import Host
from ._ledger import Ledger, Offer, describe_response
from ._native import Handle
from ._options import Duration
from ._process import native
from ._values import LOOSE
from ._wire import result, store, tell

__all__ = ["Rig"]


class Rig:
    """Inside its `with` block, it stands in for every ledger of this process.

    Its clock stands still while steps work, and jumps over backoffs, sleeps and the timeouts of receives.
    """

    def __init__(self) -> None:
        self._rig: Handle = result(native(for_a_ledger=True).Handle.rig())
        self.ledger = Ledger()
        """For `inbox`, `respond`, `status` and the like."""

    def __enter__(self) -> Rig:
        self._outer, Host.rigged = Host.rigged, tell(self._rig, "ledger")
        return self

    def __exit__(self, *_: object) -> None:
        Host.rigged = self._outer

    def _script(self, kind: str, body: object) -> Rig:
        tell(self._rig, "script", {kind: body})
        return self

    def fail(self, step: str, error: Exception) -> Rig:
        """The step's next iteration fails as if it had raised this, and is not called. Calls queue up."""
        return self._script("fail", [step, describe(error, diagnosed(error, None))])

    def crash(self, step: str) -> Rig:
        """The step's next attempt is lost, as if the process had died in it."""
        return self._script("crash", step)

    def answer(
        self,
        step: str,
        kind: Offer,
        value: object = None,
        *,
        data: Mapping[str, str] | None = None,
        instruction: str | None = None,
        by: str | None = None,
        note: str | None = None,
    ) -> Rig:
        """The step's next gate gets this response, once nothing else can go on. Calls queue up."""
        return self._script("answer", describe_response(step, kind, value, data, instruction, by, note))

    def send(self, topic: str, value: object) -> Rig:
        """This message is sent when a step next waits for one on the topic. Calls queue up."""
        return self._script("send", [topic, store("the message", value, LOOSE)])

    def advance(self, time: Duration) -> Rig:
        """Lets time pass, also from inside a step. Gates climb when their run is next driven."""
        return self._script("advance", time)

    def history(self, run: str) -> str:
        """A run's events, a line each. The same test gives the same text on any machine."""
        # The tags of steps that have `many` differ from ledger to ledger, so they are numbered.
        tags: dict[str, str] = {}
        text = tell(self._rig, "script", {"history": run})
        return re.sub(r"--[0-9a-f]{12}\b", lambda tag: tags.setdefault(tag[0], f"--{len(tags) + 1}"), text)
