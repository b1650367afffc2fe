"""What an exception says, also from inside a group."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from . import _native
from ._errors import Driven, Error, Failure, Invalid, NoSuchRun, Refused
from ._options import listed, say
from ._pace import Interrupted, Pace

# Of the kinds in a group, the first of these stands: a retry would meet that failure again.
_KINDS = ("data-gap", "deterministic")

UNCLEAR = "`committed` is neither True nor False, and counts as True"

Mask = Callable[[str], "_native.Op[str]"]


class Critique(Failure):
    kind = "critique"


def _members(error: BaseException) -> tuple[BaseException, ...]:
    """Python 3.10 has groups only from a package, so they are known by name."""
    is_group = any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__)
    return error.exceptions if is_group else ()  # type: ignore[attr-defined]


def leaves(error: BaseException) -> list[BaseException]:
    """The exception itself, or all that a group holds at any depth."""
    return [leaf for member in _members(error) for leaf in leaves(member)] or [error]


def is_misuse(error: BaseException) -> bool:
    """Whether recoup refused a call that would be wrong again."""
    if not isinstance(error, TypeError):
        return isinstance(error, (Invalid, NoSuchRun, Refused)) and not isinstance(error, Driven)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    # A pace only calls the host's function, which has no frame of its own if it is built in.
    return any(name.startswith("recoup._") and name != "recoup._pace" for name in modules[-1:])


def has_landed(said: object) -> bool:
    """Only a plain `False` says that nothing landed."""
    return said is not None and said is not False


def committed(error: BaseException) -> bool | None:
    """One word that work landed is enough. That none did takes the word of every member."""
    said = [leaf.committed if isinstance(leaf, Failure) else None for leaf in leaves(error)]
    if any(map(has_landed, said)):
        return True
    return False if all(each is False for each in said) else None


def headline(error: BaseException) -> str:
    """An exception without its traceback, so the same wherever it was raised."""
    if isinstance(error, (Failure, Interrupted)):
        return storable(str(error))
    own = storable("".join(traceback.format_exception_only(error)).strip())
    # A group says only how many it holds.
    return "\n".join([own, *map(headline, _members(error))])


async def logged(pace: Pace, mask: Mask, what: str, error: Exception) -> str:
    """The headline of an exception outside a step, whose traceback the ledger has no place for."""
    if not isinstance(error, (Failure, Interrupted)):
        # With `exc_info`, handlers would get the exception itself, and every secret in it.
        with suppress(Error):
            trace = await pace.wait(mask(storable("".join(traceback.format_exception(error)))))
            logging.getLogger("recoup").warning("%s failed\n%s", what, trace.rstrip())
    return headline(error)


def describe(error: Exception) -> str:
    """A step's failure, as the native module reads it."""
    if isinstance(error, Critique):
        return say(kind=error.kind, message=headline(error))
    members = leaves(error)
    typed = [leaf for leaf in members if isinstance(leaf, Failure)]
    kinds = {leaf.kind for leaf in typed} | {"deterministic" for leaf in members if is_misuse(leaf)}
    trace = storable("".join(traceback.format_exception(error)))

    def said(fact: str) -> list[Any]:
        return [getattr(leaf, fact) for leaf in typed if getattr(leaf, fact) is not None]

    flaws = [f"there is no kind of failure {kind!r}" for kind in kinds - {"transient", "critique", *_KINDS}]
    kinds = {"deterministic"} if flaws else kinds
    if not all(isinstance(word, bool) for word in said("committed")):
        flaws.append(UNCLEAR)
    signatures = [as_text(signature) for signature in said("signature")]
    return say(
        kind=next((kind for kind in _KINDS if kind in kinds), "transient"),
        message=headline(error),
        trace=trace,
        flaws=flaws,
        committed=committed(error),
        missing=[as_text(name) for names in said("missing") for name in listed(names) if name is not None],
        retry_after=[wait for wait in map(_wait, said("retry_after")) if wait.strip()],
        # A member with no signature of its own is known only by the message.
        signature=signatures if len(signatures) == len(members) else [],
        state=[as_text(state) for state in said("state")],
    )


def _wait(wait: object) -> str:
    if isinstance(wait, datetime):
        wait = wait - datetime.now(wait.tzinfo)
    return as_text(wait.total_seconds() if isinstance(wait, timedelta) else wait)


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else storable(str(value))


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
