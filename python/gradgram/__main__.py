"""The `gradgram` command."""

import signal
import sys

from . import _core


def main() -> int:
    """Runs the Rust command's own code in this process."""
    # Python's handler would only note a Ctrl-C until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.command(["gradgram", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
