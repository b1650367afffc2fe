"""The native module, and what is made with it, once for each process."""

import ctypes
import importlib.machinery
import importlib.util
import os
import shutil
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Generic, TypeVar

from . import _native

T = TypeVar("T")

_copies: list[ModuleType] = [_native]
_CLOSE_ON_EXEC = 1

_has_threads = False
_is_stranded = False
_lock = threading.RLock()


def _after_fork() -> None:
    global _is_stranded, _lock
    _is_stranded = _has_threads
    _lock = threading.RLock()
    for copy in _copies:
        copy.after_fork()


os.register_at_fork(after_in_child=_after_fork)


def _load_a_copy() -> ModuleType:
    """A fork loses the module's threads, which it cannot start twice. A second copy of it can."""
    # The descriptor stays open, since the loader knows a library by its path.
    # Some builds of Python, such as conda's, lack `os.memfd_create`.
    descriptor = ctypes.CDLL(None).memfd_create(b"recoup", _CLOSE_ON_EXEC)
    with open(_native.__file__, "rb") as original, open(descriptor, "wb", closefd=False) as copy:
        shutil.copyfileobj(original, copy)
    loader = importlib.machinery.ExtensionFileLoader(_native.__name__, f"/proc/self/fd/{descriptor}")
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(loader.name, loader, origin=loader.path)
    )
    loader.exec_module(module)
    return module


def native(*, for_a_ledger: bool = False) -> ModuleType:
    """The module that works in this process. Elsewhere than on Linux, a stranded one says why it does not."""
    global _has_threads, _is_stranded
    if _is_stranded and sys.platform == "linux":
        with _lock:
            if _is_stranded:
                _copies.append(_load_a_copy())
                _has_threads = _is_stranded = False
    _has_threads |= for_a_ledger
    return _copies[-1]


class PerProcess(Generic[T]):
    """A value of the native module's, which is made at its first use, and again after a fork."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: tuple[ModuleType, T] | None = None

    def get(self) -> T:
        module = native()
        if self._made is None or self._made[0] is not module:
            with _lock:
                if self._made is None or self._made[0] is not module:
                    self._made = module, self._make()
        return self._made[1]
