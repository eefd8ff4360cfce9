"""Stopping cleanly, so that no unfinished output stays behind."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat a scheduler's SIGTERM and a closed terminal's SIGHUP as Ctrl-C, and lose none."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def repeat_if_lost(event: Any) -> None:
        # After a long write by h5py, the interrupt lands in a finaliser, where Python ignores it.
        if event.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            hook(event)

    hook, handlers = sys.unraisablehook, {}
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", None)):
        # Under nohup, the run is meant to outlive the terminal.
        if number == signal.SIGTERM or (number and signal.getsignal(number) != signal.SIG_IGN):
            handlers[number] = signal.signal(number, signal.default_int_handler)
    sys.unraisablehook = repeat_if_lost
    try:
        yield
    finally:
        sys.unraisablehook = hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
