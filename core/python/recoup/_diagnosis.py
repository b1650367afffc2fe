"""What the errors of HTTP clients and model SDKs mean, going by their types, statuses, codes and headers.

None of those packages is imported, and no wording is read. Nothing here says whether work has landed.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._errors import Deterministic, Failure, Unavailable

Diagnose = Callable[[Exception], Failure | None]

_SDKS = {"openai", "anthropic"}
_CLIENTS = {"httpx", "httpx2", "requests"}
_NO_CONNECTION = {"ConnectError", "ConnectTimeout", "PoolTimeout"}
_SPENT = {"insufficient_quota", "billing_error", "billing_hard_limit_reached", "context_length_exceeded"}
# In a stream, these come after the status 200.
_BUSY = {"overloaded_error", "rate_limit_error", "api_error", "rate_limit_exceeded", "server_error"}
_REFUSED = {400, 401, 402, 403, 413, 422}


def diagnose(error: BaseException, own: Diagnose | None) -> Failure | None:
    """What an exception stands for, or one that it was raised `from`. The user's own word comes first."""
    for cause in _causes(error):
        if isinstance(cause, Failure):
            return None
        if failure := (own and own(cause)) or _of_a_client(cause):
            return failure
    return None


def _causes(error: BaseException | None) -> Iterator[Exception]:
    seen: set[int] = set()
    while isinstance(error, Exception) and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _of_a_client(error: Exception) -> Failure | None:
    kinds = [(kind.__module__.partition(".")[0], kind.__name__) for kind in type(error).__mro__]
    names = {name for package, name in kinds if package in _SDKS | _CLIENTS}
    if not names:
        return None
    # To requests, a connection that breaks half-way is a `ConnectionError` too, with another reason.
    gave_up = "SSLError" not in names and any(type(it).__name__ == "MaxRetryError" for it in error.args)
    if names & _NO_CONNECTION or ("ConnectionError" in names and gave_up):
        return Unavailable()
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", 0)
    wait = _retry_after(getattr(response, "headers", {}))
    codes = _codes(error)
    if codes & _SPENT:
        return Deterministic()
    if status == 429 or status >= 500 or codes & _BUSY or (status == 403 and wait is not None):
        return Unavailable(retry_after=wait)
    # To an SDK, a 404 is a model that does not exist. Elsewhere it may be something that is not there yet.
    if status in _REFUSED or (status == 404 and any(package in _SDKS for package, _ in kinds)):
        return Deterministic()
    return None if wait is None else Failure(retry_after=wait)


def _retry_after(headers: Mapping[str, str]) -> str | None:
    exact = headers.get("retry-after-ms", "")
    return f"{exact}ms" if exact.isdecimal() else headers.get("retry-after")


def _codes(error: Exception) -> set[str]:
    body: Any = getattr(error, "body", None)
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    codes = [body.get("code"), body.get("type")] if isinstance(body, dict) else []
    return {code for code in codes if isinstance(code, str)}
