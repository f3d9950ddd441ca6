"""Work on a second core, while this process loads the checks."""

import contextlib
import marshal
import os
import sys
import threading
from collections.abc import Callable
from typing import Any


def in_background(work: Callable[[], Any]) -> Callable[[], Any]:
    """Start `work` in a forked process. The function returned waits for its result, which must be of built-in types.

    The result is None if the work failed, or forking is unsafe here; the caller then does the work itself.
    """
    if sys.platform != "linux" or threading.active_count() > 1:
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
