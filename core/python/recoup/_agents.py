"""What the adapters share: an agent's model calls, tool calls and approvals as the steps of a run."""

from __future__ import annotations

import asyncio
import hashlib
import json
import re
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypedDict, cast

from ._arguments import spell, variable
from ._context import Context
from ._errors import Declined, Deterministic, Invalid, OtherInputs
from ._functions import AsyncStep, BaseStep, Step
from ._ledger import ledger
from ._options import AnyOptions, Pool, StepOptions, check
from ._prices import Prices, Tokens
from ._questions import flat
from ._records import Restarted
from ._run import CURRENT, BaseRun
from ._runtime import BLOCKING, INSIDE, Runtime, Work, finish

NO_MEMORY = (
    "would hear this turn again on each resume, and the model would then repeat its work; "
    "pass the history in with the prompt, and save it once the call has returned"
)
# What marks a value as the tool's own, and not one that a person gave with `confirm`.
_RESULT = "tool_result"
_FIELD_KEYS = ("type", "enum", "description", "minimum", "maximum")


class AdapterOptions(TypedDict, total=False):
    irreversible: str | Sequence[str]
    """The tools whose work must not be repeated blindly."""
    model: StepOptions
    """The options of each model call's step."""
    tools: Mapping[str, StepOptions]
    """Those of a tool's steps, by its name."""
    price: Mapping[str, float]
    """For each million `input`, `cached` and `output` tokens, in place of what `genai-prices` knows."""
    notify: str
    """The one of the run's `notifiers` that tells people of approvals."""


@dataclass
class Replay:
    """A completed run's steps, by their names."""

    run: str
    steps: dict[str, Any]
    seen: Counter[str] = field(default_factory=Counter)

    def step(self, stem: str) -> Any:
        self.seen[stem] += 1
        name = stem if self.seen[stem] == 1 else f"{stem}.{self.seen[stem]}"
        if name not in self.steps:
            raise self.other(f"has no step {name}")
        return self.steps[name]

    def other(self, why: str) -> OtherInputs:
        error = OtherInputs(f"the run {self.run} has completed, and {why}; give a new conversation a new id")
        error.names = []
        return error


# What has gone wrong in an agent that the running step holds, and must not be swallowed on its way out.
_TROUBLES: ContextVar[list[Exception] | None] = ContextVar("recoup_troubles", default=None)
REPLAY: ContextVar[Replay | None] = ContextVar("recoup_replay", default=None)


@dataclass(frozen=True)
class ModelCall:
    model: str
    provider: str | None
    prompts: Sequence[object]
    """What the user has said. The rest of a conversation may be written otherwise on another pass."""
    after: str | None
    """The id of the last tool call since those words."""


@dataclass(frozen=True)
class Verdict:
    """What a person said of a tool call. If they declined or edited it, the model is told so in `notice`."""

    arguments: dict[str, Any] | None
    notice: str = ""


@dataclass(frozen=True)
class Outcome:
    """What a tool's step came to. If a person settled it, the model is told only the `notice`."""

    stored: Any
    notice: str
    is_settled: bool = False


# Does a call. It gives what is to be stored, as JSON can hold it.
ModelWork = Callable[[Context], Work[tuple[Any, Tokens | None]]]
# The same for a tool, which is given the arguments that a person has changed at a gate of its step.
ToolWork = Callable[[dict[str, Any]], Work[Any]]


def _name(kind: str, id: str | None) -> str:
    """A rig knows a step by what comes before the `--`."""
    parts = [re.sub(r"[^A-Za-z0-9_]+", "-", part).strip("-")[:64] or "-" for part in filter(None, [kind, id])]
    return "--".join(parts)


class Adapter:
    def __init__(self, options: AdapterOptions) -> None:
        check(options, AdapterOptions, "an adapter")
        named = options.get("irreversible", ())
        self._irreversible = {named} if isinstance(named, str) else set(named)
        self._options = options
        self._prices = Prices(options.get("price"))
        for given in [options.get("model", {}), *options.get("tools", {}).values()]:
            check(given, StepOptions, "a step")
            if fixed := sorted(given.keys() & {"name", "many", "compensate", "optional", "escalate"}):
                raise TypeError(f"an agent's steps cannot have {', '.join(fixed)}")

    def is_irreversible(self, tool: str) -> bool:
        return bool(self._of_tool(tool).get("irreversible"))

    def _of_tool(self, tool: str) -> StepOptions:
        options = self._options.get("tools", {}).get(tool, {})
        return {**options, "irreversible": True} if tool in self._irreversible else options

    def check_tools(self, names: Collection[str], reviewed: Collection[str] = ()) -> None:
        """A misspelt name must not leave a payment unguarded."""
        if unknown := sorted({*self._irreversible, *reviewed} - set(names)):
            raise Invalid(
                f"the adapter names {', '.join(unknown)}, and the agent's tools are: {', '.join(names)}"
            )

    async def ask_model(self, runtime: Runtime, call: ModelCall, work: ModelWork) -> Any:
        options = self._options.get("model", {})
        # A session that has heard this turn on an earlier pass shows in the count.
        asked = {"turn": len(call.prompts), "prompt": call.prompts[-1] if call.prompts else None}
        prompt = hashlib.sha256(str(spell(asked)[0]).encode(errors="replace")).hexdigest()
        if not REPLAY.get():
            await self._check_price(runtime, call, options)

        async def charged(cx: Context) -> object:
            answer, tokens = await work(cx)
            if tokens and (cost := self._prices.cost(call.model, call.provider, tokens)) is not None:
                cx.charge(cost)
            return {"prompt": prompt, "answer": answer}

        stored = await _step(runtime, "model", call.after, options, asked, charged)
        if (replay := REPLAY.get()) and stored["prompt"] != prompt:
            raise replay.other("had another prompt")
        return stored["answer"]

    async def _check_price(self, runtime: Runtime, call: ModelCall, options: StepOptions) -> None:
        if self._prices.cost(call.model, call.provider, Tokens(1, 1)) is not None:
            return
        given = options.get("pools", ())
        pools = [given] if isinstance(given, (str, Pool)) else given
        names = [pool if isinstance(pool, str) else pool.name for pool in pools]
        is_declared = any(isinstance(pool, Pool) and pool.cost is not None for pool in pools)
        if is_declared or await runtime.ask(_run(runtime)._task, "limits-cost", names):
            add = 'give the adapter price={"input": …, "output": …}, for each million tokens'
            raise Invalid(f"no price is known for {call.model}, so it cannot run under a cost limit; {add}")

    async def call_tool(
        self,
        runtime: Runtime,
        tool: str,
        id: str | None,
        arguments: object,
        schema: Callable[[], Mapping[str, Any]],
        work: ToolWork,
        notice: str = "",
        limit: float | None = None,
    ) -> Outcome:
        """`notice` is that of the call's approval."""
        if not (
            REPLAY.get()
            or INSIDE.get()
            or any(name.startswith("model") for name in _run(runtime)._first._occurrences)
        ):
            raise Invalid(f"the model that asks for {tool} is not a step, so a resume could ask for it anew")
        options: StepOptions = {} if limit is None else {"timeout": f"{round(limit * 1000)}ms"}
        # The responses of a step that holds a whole agent are not about one of its tools.
        is_a_step = not INSIDE.get()

        async def edited(cx: Context) -> object:
            edits = _provided(cx, tool, schema) if is_a_step else {}
            return {_RESULT: await work(edits), "edits": edits}

        stored = await _step(runtime, tool, id, options | self._of_tool(tool), arguments, edited)
        if isinstance(stored, dict) and _RESULT in stored:
            return Outcome(stored[_RESULT], f"{notice} {_changed(stored['edits'])}".strip())

        # Only a later step can tell a gap from a `confirm` with no value.
        async def said(cx: Context) -> str:
            if any(gap.rpartition("/")[2].startswith(_name(tool, id)) for gap in cx.gaps):
                return "This call lacked data, and a person skipped it."
            result = "" if stored is None else f"Its result: {json.dumps(stored, ensure_ascii=False)}"
            return f"{notice} A person confirmed that this call took effect. {result}".strip()

        return Outcome(None, await _step(runtime, f"settled-{tool}", id, {}, None, said), is_settled=True)

    async def approve(
        self,
        runtime: Runtime,
        tool: str,
        id: str | None,
        arguments: dict[str, Any],
        schema: Mapping[str, Any] | None,
    ) -> Verdict:
        """Without a `schema` of the tool's parameters, a person cannot edit them."""
        stem = _name(f"approve-{tool}", id)
        fields = _fields(schema or {})
        if replay := REPLAY.get():
            step = replay.step(stem)
            answer, reason = step["artifact"], "" if step["status"] == "declined" else None
        else:
            answer, reason = await self._ask(runtime, stem, tool, arguments, fields)
        if reason is not None:
            # The reason is a step's value, so that the record alone can give it again.
            async def said(cx: Context) -> str:
                return f"A person declined this call. {reason}".strip()

            return Verdict(None, await _step(runtime, f"declined-{tool}", id, {}, None, said))
        edits = {name: _read(fields[name], value) for name, value in answer["answer"].items()}
        if arguments | edits == arguments:
            return Verdict(arguments)
        return Verdict(arguments | edits, _changed(edits))

    async def _ask(
        self, runtime: Runtime, stem: str, tool: str, arguments: dict[str, Any], fields: dict[str, Any]
    ) -> tuple[Any, str | None]:
        if INSIDE.get():
            why = (
                "its agent runs inside a step, which cannot wait for a person; hand off to that agent instead"
            )
            raise _trouble(Invalid(f"{tool} needs approval, and {why}"))
        run = _run(runtime)
        form = json.dumps({"properties": fields}) if fields else None
        shown = {"tool": tool, "arguments": arguments}
        notify = self._options.get("notify")
        try:
            return await run._put(
                run._occurrence(stem), f"Call {tool}?", shown, (), notify, form, '{"answer":{}}'
            ), None
        except Declined as declined:
            return None, declined.note or ""


def _changed(edits: Mapping[str, Any]) -> str:
    said = json.dumps(edits, ensure_ascii=False)
    return f"A person changed this call before it ran: {said}." if edits else ""


def _provided(cx: Context, tool: str, schema: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
    """The arguments that people have given. A misspelt one must not leave the call as it was."""
    given = [response.names for response in cx.responses if response.names]
    if not given:
        return {}
    fields = _fields(schema())
    known = {variable(name): name for name in fields}
    if unknown := [name for name in given[-1] if variable(name) not in known]:
        why = f"{tool} has no argument {', '.join(unknown)}; it has {', '.join(fields) or 'none'}"
        raise Deterministic(why, committed=False)
    texts = {variable(name): text for name, text in cx.inputs.items()}
    names = {known[variable(name)] for names in given for name in names if variable(name) in known}
    return {name: _typed(fields[name], texts[variable(name)]) for name in sorted(names)}


def _typed(field: Mapping[str, Any], text: str) -> Any:
    is_text = field is not _AS_JSON and field["type"] == "string"
    return text if is_text else _read(_AS_JSON, text)


def _fields(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A form has only flat fields, so a list or an object is typed as JSON."""
    fields = {}
    for name, written in schema.get("properties", {}).items():
        known = flat(written, schema.get("$defs", {}))
        is_flat = known.get("type") in ("string", "number", "integer", "boolean")
        if known.get("type") != "string":
            known.pop("enum", None)
        if re.fullmatch(r"\w+", name):
            fields[name] = {key: known[key] for key in _FIELD_KEYS if key in known} if is_flat else _AS_JSON
    return fields


_AS_JSON = {"type": "string", "description": "as JSON"}


def _read(field: object, value: Any) -> Any:
    """What is not JSON stays text, for the tool's own validation to refuse."""
    try:
        return json.loads(value) if field is _AS_JSON else value
    except ValueError:
        return value


def _trouble(error: Exception) -> Exception:
    if (troubles := _TROUBLES.get()) is not None:
        troubles.append(error)
    return error


def _run(runtime: Runtime) -> BaseRun:
    if (run := CURRENT.get()) is None:
        raise Invalid(
            "this agent has recoup's adapter, so run it with recoup.protect(id, …), or in a workflow"
        )
    return run._twin(runtime)


async def _step(
    runtime: Runtime,
    kind: str,
    id: str | None,
    options: StepOptions,
    given: object,
    work: Callable[[Context], Work[Any]],
) -> Any:
    if replay := REPLAY.get():
        return replay.step(_name(kind, id))["artifact"]
    # An agent that another's tool runs is a part of that tool's step, which pays for it.
    if task := INSIDE.get():
        if not options.get("irreversible"):
            return await work(Context(task, runtime))
        await runtime.ask(task, "landed")
        try:
            return await work(Context(task, runtime))
        except Exception as error:
            _trouble(error)
            raise

    async def watched(cx: Context) -> Any:
        troubles: list[Exception] = []
        outer = _TROUBLES.set(troubles)
        try:
            value = await work(cx)
        finally:
            _TROUBLES.reset(outer)
        if troubles:
            raise troubles[0]
        return value

    async def awaiting(cx: Context, arguments: object) -> Any:
        return await watched(cx)

    def blocking(cx: Context, arguments: object) -> Any:
        return finish(watched(cx))

    run = _run(runtime)
    function = blocking if runtime is BLOCKING else awaiting
    # The calls of one function are expected to cost alike.
    function.__qualname__ = kind
    step: BaseStep = (Step if runtime is BLOCKING else AsyncStep)(
        ledger._host, function, False, {"name": _name(kind, None)}
    )
    step = step._using(cast(AnyOptions, {**options, "name": run._occurrence(_name(kind, id))}))
    return await step._as_step(run, (given,), {})


class Stream:
    """A model step whose events are passed on as they come."""

    def __init__(self) -> None:
        self._events: asyncio.Queue[object] = asyncio.Queue()
        self.is_live = False
        """Whether any event has come. A step that had completed has none."""
        self.answer: Any = None
        self.is_over = False

    def begin(self, cx: Context) -> None:
        if self.is_live:
            self._events.put_nowait(Restarted(cx.step))

    def put(self, event: object) -> None:
        self.is_live = True
        self._events.put_nowait(event)

    async def of(self, step: Work[Any]) -> AsyncGenerator[Any, None]:
        asking = asyncio.ensure_future(step)
        asking.add_done_callback(self._events.put_nowait)
        try:
            while (event := await self._events.get()) is not asking:
                yield event
        except GeneratorExit:
            # The answer is being paid for, and its run cannot finish without it.
            await asyncio.wait([asking])
            raise
        finally:
            asking.cancel()
        self.answer, self.is_over = asking.result(), True


def without_retries(holder: object, names: Collection[str]) -> None:
    """An SDK's own retries would make one attempt several requests."""
    for client in (getattr(holder, name, None) for name in names):
        if hasattr(client, "max_retries"):
            cast(Any, client).max_retries = 0
