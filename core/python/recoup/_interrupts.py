"""Ctrl-C, which Python gives to the main thread alone, for the other threads of a plain workflow."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from ._native import Handle
from ._wire import tell


class Threads:
    """The steps of one run that other threads than its own have under way."""

    def __init__(self) -> None:
        self._own = threading.get_ident()
        self._is_interrupted = False
        self._to_tell: dict[Handle, str] = {}

    def check(self) -> None:
        if self._is_interrupted and threading.get_ident() != self._own:
            raise KeyboardInterrupt

    def watch(self, handle: Handle, request: str) -> None:
        """Has `handle` told this at a Ctrl-C."""
        if threading.get_ident() != self._own:
            self._to_tell[handle] = request
            if self._is_interrupted:
                tell(handle, request)

    def forget(self, handle: Handle) -> None:
        self._to_tell.pop(handle, None)

    @contextmanager
    def hearing(self) -> Iterator[None]:
        """The program's own handler still decides whether the signal interrupts anything."""
        before = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(before):
            yield
            return

        def handle(number: int, frame: FrameType | None) -> None:
            try:
                before(number, frame)
            except KeyboardInterrupt:
                self._is_interrupted = True
                for handle, request in list(self._to_tell.items()):
                    tell(handle, request)
                raise

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGINT) is handle:
                signal.signal(signal.SIGINT, before)
