"""What an exception says, also from inside a group."""

import json
import logging
import traceback
from datetime import datetime, timedelta

from ._diagnosis import Diagnose, diagnose
from ._errors import Driven, Failure, Invalid, NoSuchRun, Refused
from ._wire import as_text


def _members(error: BaseException) -> tuple[BaseException, ...]:
    """Python 3.10 has groups only from a package, so they are known by name."""
    is_group = any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__)
    return error.exceptions if is_group else ()  # type: ignore[attr-defined]


def leaves(error: BaseException) -> list[BaseException]:
    """The exception itself, or all that a group holds at any depth."""
    return [leaf for member in _members(error) for leaf in leaves(member)] or [error]


def says_landed(committed: object) -> bool:
    """A word that is neither true nor false counts, since repeating the work would be worse."""
    return committed is not None and committed is not False


def is_ordinary(error: BaseException) -> bool:
    """Whether it says no more than its message."""
    return not any(isinstance(leaf, Failure) or _is_misuse(leaf) for leaf in leaves(error))


def diagnosed(error: BaseException, own: Diagnose | None) -> list[BaseException]:
    """Its members, with the failure that each stands for in its place."""

    def guarded(error: Exception) -> Failure | None:
        # A fault in `diagnose` must not hide the failure that it was asked about.
        try:
            said = own(error) if own else None
            if said is None or isinstance(said, Failure):
                return said
            raise TypeError(f"it returned a {type(said).__name__}, and not a Failure or None")
        except Exception as fault:
            logging.getLogger("recoup").warning("diagnose failed with %s", type(fault).__name__)
            return None

    return [diagnose(leaf, guarded) or leaf for leaf in leaves(error)]


def describe(error: BaseException, members: list[BaseException] | None = None) -> dict[str, object]:
    """An exception's facts. The native module works out what they amount to."""
    trace = as_text("".join(traceback.format_exception(error)))
    return {
        "message": _headline(error),
        "trace": trace,
        "members": list(map(_facts, members or leaves(error))),
    }


def _headline(error: BaseException) -> str:
    if isinstance(error, Failure):
        return as_text(error)
    own = as_text("".join(traceback.format_exception_only(error)).strip())
    # A group's own text says only how many it holds.
    return "\n".join([own, *map(_headline, _members(error))])


def _facts(error: BaseException) -> str:
    if not isinstance(error, Failure):
        return leniently({"misuse": _is_misuse(error)})
    names = ("kind", "committed", "missing", "retry_after", "signature", "state")
    return leniently({name: getattr(error, name) for name in names})


def _is_misuse(error: BaseException) -> bool:
    """Whether recoup refused a call that would be wrong again."""
    if not isinstance(error, TypeError):
        return isinstance(error, (Invalid, NoSuchRun, Refused)) and not isinstance(error, Driven)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    # The runtime only calls the host's function, which has no frame of its own if it is built in.
    return any(name.startswith("recoup._") and name != "recoup._runtime" for name in modules[-1:])


def leniently(facts: dict[str, object]) -> str:
    """What a user's code said, as JSON. Raising over a flaw in it would lose the word that work landed."""
    return json.dumps(facts, default=_spell, skipkeys=True)


def _spell(value: object) -> object:
    if isinstance(value, datetime):
        value = value - datetime.now(value.tzinfo)
    if isinstance(value, timedelta):
        return value.total_seconds()
    return list(value) if isinstance(value, (set, frozenset)) else as_text(value)
