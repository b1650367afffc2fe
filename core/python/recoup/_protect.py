"""One call of an agent as a run."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from ._agents import NO_MEMORY, REPLAY, Replay
from ._errors import Invalid
from ._functions import AsyncStep, BaseStep, Step
from ._ledger import Ledger, ledger as default_ledger
from ._options import AnyOptions, RunOptions, check
from ._run import BaseRun
from ._runtime import BLOCKING, Runtime, finish, is_async, looping
from ._wire import store

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")


def protect(
    id: str, call: Callable[P, T], /, *, ledger: Ledger = default_ledger, **options: Unpack[RunOptions]
) -> Callable[P, T]:
    """`call`, made as the run `id`. It runs an agent that has one of recoup's adapters, as `agent.run` does.

    The same call again goes on with that run, or gives its result again. It raises `Waiting` at a gate.
    """
    check(options, RunOptions, "protect")
    if inspect.isgeneratorfunction(call) or inspect.isasyncgenfunction(call):
        raise TypeError("protect takes a function that reads the stream, and not one that returns it")

    async def run(runtime: Runtime, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs.get("session"):
            raise Invalid(f"a session {NO_MEMORY}")
        results: list[Any] = []

        async def go_through(run: BaseRun, **_: object) -> None:
            results[:] = [await runtime.call(partial(call, *args, **kwargs))]
            if getattr(results[0], "interruptions", None) or (
                isinstance(results[0], dict) and "__interrupt__" in results[0]
            ):
                raise Invalid(f"the agent of {id} stopped for an approval that its adapter was not asked for")
            if not run._occurrences:
                why = "give the agent an adapter, and protect a call that returns once the agent is done"
                raise Invalid(f"{id} asked no model through recoup; {why}")

        def go_through_plainly(run: BaseRun, **_: object) -> None:
            finish(go_through(run))

        kind, body = (Step, go_through_plainly) if runtime is BLOCKING else (AsyncStep, go_through)
        workflow: BaseStep = kind(
            ledger._host, body, True, cast(AnyOptions, {**options, "name": "recoup.protect"})
        )
        await workflow._as_run(runtime, id, (), _recorded(args))
        if results:
            return results[0]
        # The run had completed. A framework's result is not stored, so it is made from the record.
        steps = (await runtime.ask(ledger._handle, "status", id))["steps"]
        replaying = REPLAY.set(Replay(id, {step["path"]: step for step in steps}))
        try:
            return await runtime.call(partial(call, *args, **kwargs))
        finally:
            REPLAY.reset(replaying)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        return await run(looping(), args, kwargs)

    def blocking(*args: Any, **kwargs: Any) -> Any:
        return finish(run(BLOCKING, args, kwargs))

    return cast("Callable[P, T]", awaiting if is_async(call) else blocking)


def _recorded(args: tuple[Any, ...]) -> dict[str, Any]:
    """The prompt, which is given by position, ties the id to its conversation. An agent does not."""
    recorded: dict[str, Any] = {}
    for value in args:
        try:
            store("an argument", value)
        except Invalid:
            continue
        recorded[f"prompt{len(recorded) + 1}" if recorded else "prompt"] = value
    return recorded
