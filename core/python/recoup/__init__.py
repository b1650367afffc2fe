"""A recovery ledger for agent workflows.

Wrap a function as a step, and run it under an id. What it has spent stays spent, whatever crashes.
"""

# The names load on first use, so that the `recoup` command starts without importing asyncio.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:

    def __getattr__(name):
        if name == "__all__" or not name.startswith("_"):
            from . import _api

            if name == "__all__" or name in _api.__all__:
                return globals().setdefault(name, getattr(_api, name))
        raise AttributeError(f"module 'recoup' has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")
