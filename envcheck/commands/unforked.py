"""For callers whose process goes on afterwards: the gate, and the Python API."""

import contextlib
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def without_forking() -> Iterator[None]:
    """Collectors read ahead in a fork, which they may never wait for, unless the process has a second thread."""
    done = threading.Event()
    thread = threading.Thread(target=done.wait, name="envcheck", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
