"""Calling a host's `notify` and `on_end`, which may fail or hang, so that they hold nothing up."""

import json
from typing import Any

from . import _native
from ._failures import Mask, logged
from ._options import AnyOptions
from ._pace import Pace
from ._records import Gate, RunReport, read


async def serve(pace: Pace, mask: Mask, requests: _native.Mailbox, options: AnyOptions) -> None:
    """Starts each try as it is asked for. The native module keeps its time limit."""
    while request := await pace.wait(requests.next()):
        pace.background(_tell(pace, mask, request, options))


async def _tell(pace: Pace, mask: Mask, request: _native.Request, options: AnyOptions) -> None:
    tier, text = request.take()
    notify: Any = options["on_end"] if tier is None else options["tiers"][tier].notify
    news = read(RunReport if tier is None else Gate, json.loads(text))
    why = None
    try:
        await pace.attend(pace.call_aside(notify, news), request)
    except Exception as error:
        why = await logged(pace, mask, "on_end" if tier is None else "a tier's notify", error)
    request.reply(json.dumps(why))
