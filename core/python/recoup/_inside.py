"""Which attempt the running code is a part of, so that no run answers its own gates."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from . import _native

T = TypeVar("T")

_attempt: ContextVar[_native.Context | None] = ContextVar("recoup_attempt", default=None)


@contextmanager
def working_for(attempt: _native.Context) -> Iterator[None]:
    outer = _attempt.get()
    _attempt.set(attempt)
    try:
        yield
    finally:
        _attempt.set(outer)


def from_here(op: _native.Op[T]) -> _native.Op[T]:
    """The operation, as a part of whichever attempt asks for it."""
    attempt = _attempt.get()
    return op if attempt is None else op.inside(attempt)
