"""Keeping a forked child from holding its parent's locks."""

import os
import weakref
from contextlib import suppress
from pathlib import Path

from . import _native

_open: weakref.WeakKeyDictionary[object, _native.Ledger] = weakref.WeakKeyDictionary()
_folders: set[Path] = set()


def guard(owner: object, ledger: _native.Ledger) -> None:
    _open[owner] = ledger
    if home := ledger.home():
        _folders.add(home.resolve())


def _let_go() -> None:
    """A lock is shared with every copy of its descriptor, so a pool's worker would hold the ledger."""
    for ledger in _open.values():
        ledger.disown()
    if not _folders:
        return
    null = os.open(os.devnull, os.O_RDONLY)
    for link in list(Path("/proc/self/fd").glob("*")):
        with suppress(OSError):
            if not _folders.isdisjoint(link.readlink().parents) and not os.get_inheritable(int(link.name)):
                os.dup2(null, int(link.name), inheritable=False)
    os.close(null)


os.register_at_fork(after_in_child=_let_go)
