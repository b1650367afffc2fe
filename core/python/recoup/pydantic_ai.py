"""recoup for Pydantic AI: `Agent(…, capabilities=[Recoup()])`."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import RunContext, messages as parts
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolReturn
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import DeferredToolRequests, DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import to_jsonable_python
from typing_extensions import Unpack

from ._agents import Adapter, AdapterOptions, ModelCall, Stream, without_retries
from ._context import Context
from ._errors import Deterministic
from ._prices import Tokens
from ._records import Restarted
from ._runtime import looping

__all__ = ["Recoup", "StreamRestarted"]

_RESPONSE = TypeAdapter(ModelResponse)
_RETURN: TypeAdapter[ToolReturn[Any]] = TypeAdapter(ToolReturn)
# By these a tool speaks to the model or to the agent. They are its result, and no failure.
_MESSAGES = {kind.__name__: kind for kind in (ModelRetry, ToolFailed)}
_DEFERRALS = {kind.__name__: kind for kind in (ApprovalRequired, CallDeferred)}


@dataclass(kw_only=True)
class StreamRestarted(parts.CustomEvent, name="recoup.restarted"):
    """The model's answer broke off, and starts again from its beginning."""

    step: str


class Recoup(AbstractCapability[Any]):
    """Makes each model call and tool call a step, and each tool approval a gate."""

    def __init__(self, **options: Unpack[AdapterOptions]) -> None:
        super().__init__()
        self._adapter = Adapter(options)
        self._schemas: dict[str, dict[str, Any]] = {}
        # What the model is to be told of an edit, by call.
        self._notices: dict[str, str] = {}

    async def for_run(self, ctx: RunContext[Any]) -> Recoup:
        return Recoup(**self._adapter._options)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_model(self, model: Model) -> Model:
        return _Model(model, self._adapter)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Toolset(toolset, self)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        results = DeferredToolResults()
        for call in requests.approvals:
            id, schema = call.tool_call_id, self._schemas.get(call.tool_name)
            verdict = await self._adapter.approve(looping(), call.tool_name, id, call.args_as_dict(), schema)
            if verdict.arguments is None:
                results.approvals[id] = ToolDenied(verdict.notice)
            else:
                results.approvals[id] = ToolApproved(
                    override_args=verdict.arguments if verdict.notice else None
                )
                self._notices[id] = verdict.notice
        return results if results.approvals else None


@dataclass
class _Toolset(WrapperToolset[Any]):
    capability: Recoup

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        self.capability._schemas |= {
            name: tool.tool_def.parameters_json_schema for name, tool in tools.items()
        }
        self.capability._adapter.check_tools(self.capability._schemas)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        adapter = self.capability._adapter

        async def work(edits: dict[str, Any]) -> object:
            arguments = _edited(tool, tool_args, edits) if edits else tool_args
            try:
                result = await self.wrapped.call_tool(name, arguments, ctx, tool)
            except (ModelRetry, ToolFailed) as said:
                # One that stands for another error, such as a timeout, does not know whether the work landed.
                if adapter.is_irreversible(name) and (said.__cause__ or said.__context__):
                    raise
                return {
                    "raised": "ModelRetry" if isinstance(said, ModelRetry) else "ToolFailed",
                    "with": said.message,
                }
            except (ApprovalRequired, CallDeferred) as said:
                return {
                    "raised": type(said).__name__,
                    "with": to_jsonable_python(said.metadata, fallback=str),
                }
            whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
            return {
                "is_bare": whole is not result,
                "returned": _RETURN.dump_python(whole, mode="json", fallback=str),
            }

        id, schema = ctx.tool_call_id, tool.tool_def.parameters_json_schema
        notice = self.capability._notices.get(id or "", "")
        outcome = await adapter.call_tool(looping(), name, id, tool_args, lambda: schema, work, notice)
        if outcome.is_settled:
            return outcome.notice
        stored = outcome.stored
        if "raised" in stored:
            raise (_MESSAGES | _DEFERRALS)[stored["raised"]](stored["with"])
        whole = _RETURN.validate_python(stored["returned"])
        if outcome.notice:
            whole.return_value = [outcome.notice, whole.return_value]
        return whole.return_value if stored["is_bare"] else whole


def _edited(tool: ToolsetTool[Any], arguments: dict[str, Any], edits: dict[str, Any]) -> dict[str, Any]:
    # A tool whose one parameter is a model takes that model's fields as its arguments.
    fields = tool.tool_def.parameters_json_schema.get("properties", {})
    is_flat = arguments.keys() <= fields.keys()
    written = to_jsonable_python(arguments if is_flat else next(iter(arguments.values())))
    try:
        validated: dict[str, Any] = tool.args_validator.validate_json(json.dumps(written | edits))
    except ValidationError as error:
        wrong = ", ".join(str(it["loc"][-1]) for it in error.errors() if it["loc"])
        raise Deterministic(f"the value provided does not fit: {wrong}", committed=False) from None
    return validated


class _Model(WrapperModel):
    def __init__(self, wrapped: Model, adapter: Adapter) -> None:
        super().__init__(wrapped)
        self._adapter = adapter
        self._served = _served_by(wrapped)
        for model in self._served:
            without_retries(model, ["client"])

    def _describe(self, messages: list[ModelMessage]) -> ModelCall:
        prompts: list[object] = []
        after = None
        for part in (part for message in messages for part in message.parts):
            if isinstance(part, parts.UserPromptPart):
                prompts.append(part.content)
                after = None
            elif isinstance(part, parts.ToolCallPart):
                after = part.tool_call_id
        return ModelCall(self._served[0].model_name, self._served[0].system, prompts, after)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async def work(cx: Context) -> tuple[Any, Tokens]:
            return _stored(await self.wrapped.request(messages, model_settings, model_request_parameters))

        return _RESPONSE.validate_python(
            await self._adapter.ask_model(looping(), self._describe(messages), work)
        )

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        stream = Stream()

        async def work(cx: Context) -> tuple[Any, Tokens]:
            stream.begin(cx)
            async with self.wrapped.request_stream(
                messages, model_settings, model_request_parameters, run_context
            ) as live:
                async for event in live:
                    # The response that passes these on makes the other kinds for itself.
                    if isinstance(event, (parts.PartStartEvent, parts.PartDeltaEvent)):
                        stream.put(event)
            return _stored(live.get())

        step = self._adapter.ask_model(looping(), self._describe(messages), work)
        async with aclosing(stream.of(step)) as events:
            # A gate must come out of this call, where the agent expects a model to fail.
            first = await anext(events, None)
            if first is None:
                answer = _RESPONSE.validate_python(stream.answer)
                yield CompletedStreamedResponse(
                    answer, model_request_parameters=model_request_parameters, replay_events=True
                )
            else:
                yield _Live(model_request_parameters, self, stream, first, events, run_context)


@dataclass
class _Live(StreamedResponse):
    _model: Model
    _stream: Stream
    _first: Any
    _rest: AsyncIterator[Any]
    _context: RunContext[Any] | None

    def __post_init__(self) -> None:
        self._began = datetime.now().astimezone()

    async def _get_event_iterator(self) -> AsyncIterator[parts.ModelResponseStreamEvent]:
        event = self._first
        while event is not None:
            if not isinstance(event, Restarted):
                self._parts_manager.apply_event(event)
                yield event
            elif self._context:
                await self._context.emit(StreamRestarted(step=event.step))
            event = await anext(self._rest, None)
        self._usage = self.get().usage

    def get(self) -> ModelResponse:
        return _RESPONSE.validate_python(self._stream.answer) if self._stream.is_over else super().get()

    async def close_stream(self) -> None:
        """The step reads the answer to its end, since that is paid for."""

    @property
    def model_name(self) -> str:
        return self._model.model_name

    @property
    def provider_name(self) -> str:
        return self._model.system

    @property
    def provider_url(self) -> str | None:
        return self._model.base_url

    @property
    def timestamp(self) -> datetime:
        return self._began


def _served_by(model: Any) -> list[Model]:
    """The models behind any wrappers and fallbacks."""
    inner = [model.wrapped] if isinstance(model, WrapperModel) else getattr(model, "models", [])
    return [served for it in inner for served in _served_by(it)] or [model]


def _stored(response: ModelResponse) -> tuple[Any, Tokens]:
    usage = response.usage
    tokens = Tokens(
        usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens
    )
    return _RESPONSE.dump_python(response, mode="json"), tokens
