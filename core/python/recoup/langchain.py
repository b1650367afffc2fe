"""recoup for LangChain's agents: `create_agent(…, middleware=[Recoup()])`."""

from __future__ import annotations

import base64
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    InterruptOnConfig,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_to_dict, messages_from_dict
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from typing_extensions import Unpack

from ._agents import NO_MEMORY, Adapter, AdapterOptions, ModelCall, without_retries
from ._context import Context
from ._errors import Deterministic, Invalid
from ._prices import Tokens
from ._records import Restarted
from ._runtime import BLOCKING, Runtime, finish, looping

__all__ = ["Recoup"]

ToolResult = ToolMessage | Command[Any]
_CLIENTS = ("root_client", "root_async_client", "_client", "_async_client")


class Recoup(AgentMiddleware[Any, Any, Any]):
    """Makes each model call and tool call a step. Put it last in the list, so that it is closest to them.

    It takes the place of `HumanInTheLoopMiddleware`: each call that `interrupt_on` names has a gate.
    """

    def __init__(
        self,
        interrupt_on: Mapping[str, bool | InterruptOnConfig] | None = None,
        **options: Unpack[AdapterOptions],
    ) -> None:
        self._adapter = Adapter(options)
        self._reviews = HumanInTheLoopMiddleware(dict(interrupt_on or {})).interrupt_on

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return finish(self._ask(BLOCKING, request, _awaitable(_innermost(handler))))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await self._ask(looping(), request, _innermost(handler))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        return finish(self._call(BLOCKING, request, _awaitable(_innermost(handler))))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return await self._call(looping(), request, _innermost(handler))

    async def _ask(
        self, runtime: Runtime, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> ModelResponse[Any]:
        self._adapter.check_tools(
            [tool.name for tool in request.tools if not isinstance(tool, dict)], self._reviews
        )
        if get_config()["configurable"].get("__pregel_checkpointer"):
            raise Invalid(f"a checkpointer {NO_MEMORY}")
        without_retries(request.model, _CLIENTS)
        has_begun = False

        async def work(cx: Context) -> tuple[Any, Tokens | None]:
            nonlocal has_begun
            if has_begun:
                request.runtime.stream_writer(Restarted(cx.step))
            has_begun = True
            response = await handler(request)
            stored = {
                "messages": list(map(message_to_dict, response.result)),
                "structured": response.structured_response,
            }
            return to_jsonable_python(stored, fallback=str), _tokens(response.result[0])

        stored = await self._adapter.ask_model(runtime, _describe(request), work)
        structured, schema = stored["structured"], getattr(request.response_format, "schema", None)
        if structured is not None and schema is not None and not isinstance(schema, dict):
            structured = TypeAdapter(schema).validate_python(structured)
        return ModelResponse(messages_from_dict(stored["messages"]), structured)

    async def _call(
        self, runtime: Runtime, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> ToolResult:
        name, id, notice = request.tool_call["name"], request.tool_call["id"], ""
        review = self._reviews.get(name)

        def parameters() -> dict[str, Any]:
            return convert_to_openai_tool(request.tool)["function"]["parameters"] if request.tool else {}

        if review and (review.get("when") or bool)(request):
            schema = parameters() if "edit" in review["allowed_decisions"] else None
            verdict = await self._adapter.approve(runtime, name, id, request.tool_call["args"], schema)
            if verdict.arguments is None:
                return ToolMessage(verdict.notice, name=name, tool_call_id=id, status="error")
            request, notice = _with_arguments(request, verdict.arguments), verdict.notice
        arguments = request.tool_call["args"]

        async def work(edits: dict[str, Any]) -> object:
            try:
                result = await handler(_with_arguments(request, arguments | edits))
            except GraphBubbleUp:
                raise Deterministic(
                    f"{name} interrupts its graph, which a step cannot; name it in `interrupt_on`"
                ) from None
            if isinstance(result, ToolMessage):
                return {"message": to_jsonable_python(message_to_dict(result), fallback=str)}
            kind, command = JsonPlusSerializer().dumps_typed(result)
            return {"command": [kind, base64.b64encode(command).decode()]}

        outcome = await self._adapter.call_tool(runtime, name, id, arguments, parameters, work, notice)
        stored, notice = outcome.stored, outcome.notice
        if outcome.is_settled:
            return ToolMessage(notice, name=name, tool_call_id=id)
        if "command" in stored:
            command: Command[Any] = JsonPlusSerializer().loads_typed(
                (stored["command"][0], base64.b64decode(stored["command"][1]))
            )
            return command
        message: Any = messages_from_dict([stored["message"]])[0]
        if notice:
            is_text = isinstance(message.content, str)
            message.content = (
                f"{notice} {message.content}"
                if is_text
                else [{"type": "text", "text": notice}, *message.content]
            )
        told: ToolMessage = message
        return told


def _with_arguments(request: ToolCallRequest, arguments: dict[str, Any]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": arguments})


def _innermost(handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A middleware inside a step could repeat its work. LangChain chains those with closures of this name."""
    if "compose" in getattr(handler, "__qualname__", ""):
        raise Invalid("put Recoup last among the agent's middleware")
    return handler


def _awaitable(handler: Callable[[Any], Any]) -> Callable[[Any], Awaitable[Any]]:
    async def call(request: object) -> object:
        return handler(request)

    return call


def _describe(request: ModelRequest[Any]) -> ModelCall:
    prompts: list[object] = []
    after = None
    for message in request.messages:
        if isinstance(message, HumanMessage):
            prompts.append(message.content)
            after = None
        elif isinstance(message, AIMessage) and message.tool_calls:
            after = message.tool_calls[-1]["id"]
    model = request.model
    name = getattr(model, "model_name", None) or getattr(model, "model", None) or type(model).__name__
    return ModelCall(str(name), None, prompts, after)


def _tokens(message: object) -> Tokens | None:
    if not (usage := getattr(message, "usage_metadata", None)):
        return None
    cached = usage.get("input_token_details", {})
    return Tokens(
        usage["input_tokens"],
        usage["output_tokens"],
        cached.get("cache_read") or 0,
        cached.get("cache_creation") or 0,
    )
