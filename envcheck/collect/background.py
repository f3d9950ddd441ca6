"""Work on a second core, while this process loads the checks."""

import contextlib
import marshal
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

_MAY_FORK = ContextVar("may_fork", default=True)


@contextlib.contextmanager
def without_forking() -> Iterator[None]:
    """For callers whose process goes on afterwards, as the fork may never be waited for: the gate, and the API."""
    token = _MAY_FORK.set(False)
    try:
        yield
    finally:
        _MAY_FORK.reset(token)


def in_background(work: Callable[[], Any]) -> Callable[[], Any]:
    """Start `work` in a forked process. The function returned waits for its result, which must be of built-in types.

    The result is None if the work failed, or forking is unsafe here; the caller then does the work itself.
    """
    if sys.platform != "linux" or threading.active_count() > 1 or not _MAY_FORK.get():
        return lambda: None
    reader, writer = os.pipe()
    pid = None
    with contextlib.suppress(OSError):
        pid = os.fork()
    if pid == 0:
        try:
            os.closerange(0, 3)  # whoever reads our output must not wait for this process too
            os.close(reader)
            with open(writer, "wb") as pipe:
                marshal.dump(work(), pipe)
        finally:
            os._exit(0)
    os.close(writer)

    def result() -> Any:
        with open(reader, "rb") as pipe:
            data = pipe.read()
        with contextlib.suppress(EOFError, ValueError, ChildProcessError):
            if pid:
                os.waitpid(pid, 0)
            return marshal.loads(data)
        return None

    return result
