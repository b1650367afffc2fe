"""The `recoup` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command, and returns its exit status."""
    # Undo what the interpreter set up, so that signals act as they do on the native program.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return _native.main(["recoup", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
