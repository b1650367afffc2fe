"""recoup for the OpenAI Agents SDK: `agent = with_recoup(Agent(…))`."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    Model,
    ModelBehaviorError,
    ModelProvider,
    ModelResponse,
    MultiProvider,
    RunContextWrapper,
    Tool,
)
from agents.models._retry_runtime import provider_managed_retries_disabled
from agents.tool import default_tool_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext
from openai.types.responses import Response, ResponseCompletedEvent, ResponseTextDeltaEvent
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from typing_extensions import Unpack

from ._agents import NO_MEMORY, Adapter, AdapterOptions, ModelCall, Stream
from ._context import Context
from ._errors import Failure, Invalid
from ._prices import Tokens
from ._runtime import looping
from ._values import Annotations

__all__ = ["with_recoup"]

A = TypeVar("A", bound=Agent[Any])
_RESPONSE = TypeAdapter(ModelResponse)


def with_recoup(
    agent: A, /, *, provider: ModelProvider | None = None, **options: Unpack[AdapterOptions]
) -> A:
    """A copy of an agent, and of those that it hands off to, whose model calls and tool calls are steps.

    A tool that `needs_approval` has a gate. `provider` finds a model that is given by its name.
    """
    copier = _Copier(Adapter(options), provider or MultiProvider())
    protected = copier.agent(agent)
    if not any(agent.mcp_servers for _, agent in copier.copies.values()):
        copier.adapter.check_tools(copier.tools)
    return protected


class _Copier:
    def __init__(self, adapter: Adapter, provider: ModelProvider) -> None:
        self.adapter = adapter
        self.provider = provider
        self.tools: list[str] = []
        # Each original is kept, so that its id stays its own.
        self.copies: dict[int, tuple[object, Any]] = {}

    def agent(self, original: A) -> A:
        if id(original) not in self.copies:
            agent: Any = original.clone(
                model=_Model(self.adapter, self.provider, original.model),
                model_settings=original.model_settings,
                tools=[self.tool(tool) for tool in original.tools],
            )
            # Agents may hand off to each other.
            self.copies[id(original)] = original, agent
            agent.handoffs = [
                self.handoff(it) if isinstance(it, Handoff) else self.agent(it) for it in original.handoffs
            ]

            async def get_mcp_tools(*args: Any, **kwargs: Any) -> list[Tool]:
                return [self.tool(tool) for tool in await original.get_mcp_tools(*args, **kwargs)]

            agent.get_mcp_tools = get_mcp_tools
        copied: A = self.copies[id(original)][1]
        return copied

    def handoff(self, original: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Any:
            return self.agent(await original.on_invoke_handoff(context, arguments))

        handoff = copy.copy(original)
        handoff.on_invoke_handoff = invoke
        if target := original._agent_ref and original._agent_ref():
            self.agent(target)  # type: ignore[type-var]
        return handoff

    def tool(self, original: Tool) -> Tool:
        if not isinstance(original, FunctionTool):
            return original
        if any(getattr(it, "needs_approval", False) for it in getattr(original._agent_instance, "tools", ())):
            why = "cannot wait for a person; hand off to that agent instead"
            raise Invalid(f"the agent of the tool {original.name} has a tool that needs approval, and {why}")
        if original.name not in self.tools:
            self.tools.append(original.name)
        inner, tool = copy.copy(original), copy.copy(original)
        if self.adapter.is_irreversible(tool.name):
            set_function_tool_failure_error_function(inner, _raise_unless_it_never_ran)
        # The SDK would tell the model of a timeout, also of one at a gate, and the model would call again.
        tool.needs_approval, tool.timeout_seconds = False, None
        tool.on_invoke_tool = _Invoker(self.adapter, inner)
        return tool


def _raise_unless_it_never_ran(context: RunContextWrapper[Any], error: Exception) -> str:
    """By default the model is told of an error, and may ask for the same work again."""
    if isinstance(error, ModelBehaviorError):
        return default_tool_error_function(context, error)
    raise error


@dataclass
class _Invoker:
    adapter: Adapter
    tool: FunctionTool

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        return await _call(self.adapter, self.tool, context, arguments)


def _typed(tool: FunctionTool, result: object) -> object:
    """A tool's result may become the agent's. What does not fit its annotation is the text of an error."""
    with suppress(AttributeError, TypeError, Invalid):
        function: Any = tool.__wrapped__
        return Annotations(function, inspect.signature(function)).result().load("its result", result)
    return result


async def _call(adapter: Adapter, tool: FunctionTool, context: ToolContext[Any], written: str) -> Any:
    id, notice = context.tool_call_id, ""
    if tool.needs_approval:
        try:
            arguments = dict(json.loads(written or "{}"))
        except (TypeError, ValueError):
            return "The arguments are not a JSON object."
        needs: Any = tool.needs_approval is True or tool.needs_approval(context, arguments, id)
        if await needs if inspect.isawaitable(needs) else needs:
            verdict = await adapter.approve(looping(), tool.name, id, arguments, tool.params_json_schema)
            if verdict.arguments is None:
                return verdict.notice
            if notice := verdict.notice:
                written = context.tool_arguments = json.dumps(verdict.arguments)

    async def work(edits: dict[str, Any]) -> object:
        if edits:
            context.tool_arguments = json.dumps(json.loads(written or "{}") | edits)
        result = await tool.on_invoke_tool(context, context.tool_arguments if edits else written)
        return to_jsonable_python(result, fallback=str, inf_nan_mode="strings")

    outcome = await adapter.call_tool(
        looping(), tool.name, id, written, lambda: tool.params_json_schema, work, notice, tool.timeout_seconds
    )
    if outcome.is_settled:
        return outcome.notice
    return f"{outcome.notice} {outcome.stored}" if outcome.notice else _typed(tool, outcome.stored)


class _Model(Model):
    def __init__(self, adapter: Adapter, provider: ModelProvider, model: str | Model | None) -> None:
        self._adapter = adapter
        self._provider = provider
        self._given = model

    @property
    def _inner(self) -> Model:
        return self._given if isinstance(self._given, Model) else self._provider.get_model(self._given)

    def _describe(self, model: Model, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall:
        given = (
            dict(zip(("system_instructions", "input", "model_settings", "tools"), args, strict=False))
            | kwargs
        )
        if given.get("conversation_id"):
            raise Invalid(f"a stored conversation {NO_MEMORY}")
        for tool in given["tools"]:
            if isinstance(tool, FunctionTool) and not isinstance(tool.on_invoke_tool, _Invoker):
                raise Invalid(
                    f"{tool.name} was given to its agent after with_recoup, and would not be a step"
                )
        items, prompts, after = given["input"], [], None
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            if item.get("role") == "user":
                prompts.append(item["content"])
                after = None
            after = item.get("call_id", after)
        return ModelCall(str(getattr(model, "model", type(model).__name__)), None, prompts, after)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        model = self._inner

        async def work(cx: Context) -> tuple[Any, Tokens | None]:
            with provider_managed_retries_disabled(True):
                response = await model.get_response(*args, **kwargs)
            return _RESPONSE.dump_python(response, mode="json", by_alias=True, warnings=False), _tokens(
                response.usage
            )

        return _RESPONSE.validate_python(
            await self._adapter.ask_model(looping(), self._describe(model, args, kwargs), work)
        )

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        model, stream = self._inner, Stream()

        async def work(cx: Context) -> tuple[Any, Tokens | None]:
            stream.begin(cx)
            last = None
            with provider_managed_retries_disabled(True):
                async for event in model.stream_response(*args, **kwargs):
                    # The agent acts on this one, so it waits until the answer is on record.
                    if isinstance(event, ResponseCompletedEvent):
                        last = event
                    else:
                        stream.put(event)
            if last is None:
                raise Failure("the model's stream ended before its answer did")
            return last.response.to_dict(mode="json", warnings=False), _tokens(last.response.usage)

        step = self._adapter.ask_model(looping(), self._describe(model, args, kwargs), work)
        async with aclosing(stream.of(step)) as events:
            async for event in events:
                yield event
        response = Response.construct(**stream.answer)
        if not stream.is_live and response.output_text:
            place = {
                "item_id": response.id,
                "output_index": 0,
                "content_index": 0,
                "sequence_number": 0,
                "logprobs": [],
            }
            yield ResponseTextDeltaEvent.model_validate(
                {"type": "response.output_text.delta", "delta": response.output_text, **place}
            )
        yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=1)


def _tokens(usage: Any) -> Tokens | None:
    if usage is None:
        return None
    return Tokens(
        usage.input_tokens, usage.output_tokens, getattr(usage.input_tokens_details, "cached_tokens", 0) or 0
    )
