"""Ctrl-C and SIGTERM, both as KeyboardInterrupt.

The record survives kill -9, so an exception at any point is safe too and nothing waits for a good moment.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_received = threading.Event()


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """The first signal raises KeyboardInterrupt. Later ones are ignored, so that cleaning up can finish."""

    def stop(*_: object) -> None:
        if not _received.is_set():
            _received.set()
            raise KeyboardInterrupt

    try:
        with _handled_by(stop):
            yield
    finally:
        _received.clear()


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold a signal back until the block ends: half-started processes can't be found to be stopped."""
    with _handled_by(lambda *_: _received.set()):
        yield
    raise_if_interrupted()


def raise_if_interrupted() -> None:
    """Python drops an exception that is raised inside a finaliser, so loops also ask."""
    if _received.is_set():
        raise KeyboardInterrupt


@contextmanager
def _handled_by(handler: "signal._HANDLER") -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, original in previous.items():
            signal.signal(number, original)
