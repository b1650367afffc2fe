"""One iteration: calling a host's function and its verifier, and saying how that went."""

import inspect
import json
import logging
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import _native
from ._context import Context
from ._errors import Deterministic, Error, Failure, Invalid
from ._options import say
from ._pace import Interrupted, Pace
from ._values import afresh, store


class _Critique(Failure):
    kind = "critique"


@dataclass
class Task:
    """A step's function, with its arguments."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    verify: Callable[[Any], object] | None
    # The last value, as JSON, and the last exception.
    value: str = "null"
    error: Exception | None = None

    async def iterate(self, pace: Pace, attempt: _native.Attempt) -> object:
        """Does the work that has been charged. Returns the step's next entry, if that is known."""
        context = attempt.context
        try:
            self.value = await pace.attend(self._cycle(pace, Context(context, pace)), context)
        except Exception as error:
            self.error = None if isinstance(error, (_Critique, Interrupted)) else error
            self._hide_arguments(context)
            return await pace.wait(attempt.fail(_describe(error)))
        except GeneratorExit:
            raise
        except BaseException:
            with suppress(Error):
                await pace.wait(attempt.lose())
            raise
        self.error = None
        return await pace.wait(attempt.complete(self.value))

    def _hide_arguments(self, context: _native.Context) -> None:
        """Only a run's arguments are its inputs, and a secret may have come another way."""
        bound = inspect.signature(self.function).bind(None, *self.args, **self.kwargs)
        for name, value in bound.arguments.items():
            with suppress(ValueError, RecursionError):
                text = (
                    value
                    if isinstance(value, str)
                    else json.dumps(value, default=lambda _: None, skipkeys=True)
                )
                context.hide(name, _storable(text))

    async def _cycle(self, pace: Pace, cx: Context) -> str:
        result = await pace.call(self.function, cx, *afresh(self.args), **afresh(self.kwargs))
        try:
            value = store("its value", result)
        except Invalid as error:
            raise Deterministic(str(error)) from None
        if self.verify:
            if cx.interrupted:
                raise Interrupted
            critique = await judge(pace, self.verify, json.loads(value))
            if critique is not None:
                raise _Critique(critique)
        return value


async def judge(pace: Pace, verify: Callable[..., object], *args: object) -> str | None:
    """A verifier's critique. Only `None` and `True` accept."""
    try:
        verdict = await pace.call(verify, *args)
    except Failure:
        raise
    except Exception as error:
        return headline(error)
    if verdict is None or verdict is True:
        return None
    if verdict is False or isinstance(verdict, str):
        return _storable(verdict or "the verifier did not accept it")
    raise Deterministic(f"its verifier returned a {type(verdict).__name__}, not a bool, a str or None")


def headline(error: Exception) -> str:
    """An exception without its traceback, so the same wherever it was raised."""
    if isinstance(error, (Failure, Interrupted)):
        return _storable(str(error))
    lines = traceback.format_exception_only(error)
    # A group says only how many it holds.
    members = getattr(error, "exceptions", ()) if type(error).__name__ == "ExceptionGroup" else ()
    return _storable("".join(lines).strip()) + "".join(f"\n{headline(member)}" for member in members)


def logged(what: str, error: Exception) -> str:
    """The headline of an exception outside a step, whose traceback the ledger has no place for."""
    if not isinstance(error, (Failure, Interrupted)):
        logging.getLogger("recoup").warning("%s failed", what, exc_info=error)
    return headline(error)


def _describe(error: Exception) -> str:
    if isinstance(error, (_Critique, Interrupted)):
        return say(kind=getattr(error, "kind", "transient"), message=headline(error))
    trace = _storable("".join(traceback.format_exception(error)))
    if not isinstance(error, Failure):
        return say(kind="transient", message=headline(error), trace=trace)
    facts = {
        name: getattr(error, name) for name in ("missing", "retry_after", "committed", "signature", "state")
    }
    try:
        return say(kind=error.kind, message=headline(error), trace=trace, **facts)
    except Invalid as why:
        return say(kind="deterministic", message=f"its failure cannot be read: {why}", trace=trace)


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
