"""One iteration: calling a host's function and its verifier, and saying how that went."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import _native
from ._context import Context
from ._errors import Deterministic, Error, Failure, Invalid
from ._failures import Critique, committed, describe, headline, is_misuse, leaves, storable
from ._inside import working_for
from ._pace import Interrupted, Pace
from ._values import afresh, store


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
            self.value = await pace.attend(self._cycle(Context(context, pace)), context)
        except Interrupted:
            self.error = None
            return await pace.wait(attempt.stop())
        except Exception as error:
            self.error = None if isinstance(error, Critique) else error
            self._hide_arguments(context)
            return await pace.wait(attempt.fail(describe(error)))
        except GeneratorExit:
            raise
        except BaseException:
            with suppress(Error):
                await pace.wait(attempt.stop())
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
                context.hide(name, storable(text))

    async def _cycle(self, cx: Context) -> str:
        result = await call_in(cx, self.function, cx, *afresh(self.args), **afresh(self.kwargs))
        cx._native.work_returned()
        try:
            value = store("its value", result)
        except Invalid as error:
            raise Deterministic(str(error)) from None
        if self.verify:
            # Nothing could stop a verifier that began after the stop had come.
            if cx.interrupted:
                raise Interrupted
            critique = await judge(cx, self.verify, json.loads(value))
            if critique is not None:
                raise Critique(critique)
        return value


async def call_in(cx: Context, function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
    """Calls a step, a door or a verifier. Its word that work landed stands, whatever becomes of the rest."""
    try:
        with working_for(cx._native):
            return await cx._pace.call(function, args, kwargs, cx._native.result_came)
    except BaseException as error:
        if committed(error):
            await cx._pace.wait(cx._native.landed())
        raise


async def judge(cx: Context, verify: Callable[..., object], *args: object) -> str | None:
    """A verifier's critique. Only `None` and `True` accept."""
    try:
        verdict = await call_in(cx, verify, *args)
    except Exception as error:
        if any(isinstance(leaf, Failure) or is_misuse(leaf) for leaf in leaves(error)):
            raise
        return headline(error)
    if verdict is None or verdict is True:
        return None
    if verdict is False or isinstance(verdict, str):
        return storable(verdict or "the verifier did not accept it")
    raise Deterministic(f"its verifier returned a {type(verdict).__name__}, not a bool, a str or None")
