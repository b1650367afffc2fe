"""What an exception says, also from inside a group."""

import logging
import traceback
from typing import Any

from ._errors import Driven, Failure, Invalid, NoSuchRun, Refused
from ._options import listed, say
from ._pace import Interrupted

# Of the kinds in a group, the first of these stands: a retry would meet that failure again.
_KINDS = ("data-gap", "deterministic")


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


def committed(error: BaseException) -> bool | None:
    """One word that work landed is enough. That none did takes the word of every member."""
    said = [leaf.committed if isinstance(leaf, Failure) else None for leaf in leaves(error)]
    if any(said):
        return True
    return False if all(each is False for each in said) else None


def headline(error: BaseException) -> str:
    """An exception without its traceback, so the same wherever it was raised."""
    if isinstance(error, (Failure, Interrupted)):
        return storable(str(error))
    own = storable("".join(traceback.format_exception_only(error)).strip())
    # A group says only how many it holds.
    return "\n".join([own, *map(headline, _members(error))])


def logged(what: str, error: Exception) -> str:
    """The headline of an exception outside a step, whose traceback the ledger has no place for."""
    if not isinstance(error, (Failure, Interrupted)):
        logging.getLogger("recoup").warning("%s failed", what, exc_info=error)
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

    try:
        return say(
            kind=next((kind for kind in _KINDS if kind in kinds), "transient"),
            message=headline(error),
            trace=trace,
            committed=committed(error),
            missing=[name for names in said("missing") for name in listed(names)],
            retry_after=said("retry_after"),
            # A member with no signature of its own is known only by the message.
            signature=said("signature") if len(said("signature")) == len(members) else [],
            state=said("state"),
        )
    except Invalid as why:
        return say(kind="deterministic", message=f"its failure cannot be read: {why}", trace=trace)


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
