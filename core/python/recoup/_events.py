"""Telling a program what its runs do: its log, its `on_event`, and its traces."""

import hashlib
import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from ._context import Context
from ._native import Handle
from ._records import Event
from ._runtime import Runtime
from ._wire import read

_LEVELS = {"info": logging.INFO, "warning": logging.WARNING}
_log = logging.getLogger("recoup")


def wanted(on_event: object) -> str:
    """A program that has not set logging up gets no log, as from any library."""
    return "all" if on_event else "logged" if _log.hasHandlers() else "none"


async def pass_on(
    runtime: Runtime, events: Handle, on_event: Callable[[Event], object] | None, ended: Future[None]
) -> None:
    """Logs a driver's events, and gives them to `on_event` in order."""
    try:
        while batch := await runtime.ask(events, "next"):
            for facts in batch:
                event = read(Event, facts)
                if level := _LEVELS.get(facts["level"]):
                    subject = event.run if event.subject == event.run else f"{event.run} {event.subject}"
                    _log.log(level, "%s: %s", subject, event.text, extra={"recoup": event})
                try:
                    if on_event:
                        await runtime.call(partial(on_event, event))
                except Exception as error:
                    _log.warning("on_event failed with %s", type(error).__name__)
    finally:
        ended.set_result(None)


class Spans:
    """OpenTelemetry spans for one driver of a run. Those of all its drivers are in one trace."""

    def __init__(self, run: str) -> None:
        self._run = run
        # A program that has not imported the API has not set up anything to record with.
        self._api: Any = sys.modules.get("opentelemetry.trace")
        self._span: Any = None
        self._tracer: Any = None

    def of_a_pass(self, salt: Callable[[], str]) -> AbstractContextManager[object]:
        if not self._api:
            return nullcontext()
        if not self._span:
            self._start(hashlib.sha256(f"trace {salt()}".encode()).digest())
        current: AbstractContextManager[object] = self._api.use_span(
            self._span, record_exception=False, set_status_on_exception=False
        )
        return current

    def _start(self, digest: bytes) -> None:
        api = self._api
        ids = int.from_bytes(digest[:16], "big"), int.from_bytes(digest[16:24], "big")
        root = api.NonRecordingSpan(api.SpanContext(*ids, True, api.TraceFlags(api.TraceFlags.SAMPLED)))
        caller = api.get_current_span().get_span_context()
        self._tracer = api.get_tracer("recoup")
        self._span = self._tracer.start_span(
            "recoup run",
            api.set_span_in_context(root),
            attributes={"recoup.run": self._run},
            links=[api.Link(caller)] if caller.is_valid else [],
        )

    def of_work(self, function: str, cx: Context) -> AbstractContextManager[object]:
        return self._of_work(function, cx) if self._span and self._span.is_recording() else nullcontext()

    @contextmanager
    def _of_work(self, function: str, cx: Context) -> Iterator[None]:
        facts = {f"recoup.{name}": getattr(cx, name) for name in ("run", "step", "attempt", "iteration")}
        # A thread of the workflow's may not have been given its context.
        is_inside = (
            self._api.get_current_span().get_span_context().trace_id == self._span.get_span_context().trace_id
        )
        parent = None if is_inside else self._api.set_span_in_context(self._span)
        with self._tracer.start_as_current_span(
            function, parent, attributes=facts, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield
            except Exception as error:
                # Its message may hold a secret.
                span.set_status(self._api.StatusCode.ERROR, type(error).__name__)
                raise

    def end(self, outcome: str) -> None:
        if self._span:
            self._span.set_attribute("recoup.outcome", outcome)
            self._span.end()
