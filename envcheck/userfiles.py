"""Reading the files that users hand us, and writing beside theirs without harming them."""

import codecs
import contextlib
import os
from collections.abc import Callable

_MARKS = ((codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))
_LARGEST_OURS = 64 << 20


def decode_text(data: bytes) -> str:
    """UTF-8, or what a byte order mark says: PowerShell's `>` writes UTF-16."""
    return data.decode(next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig"))


def write_ours(path: str, data: bytes, is_ours: Callable[[bytes], bool]) -> None:
    """Write a file whole or not at all. Raises OSError rather than replace one that we did not write."""
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):  # such as /dev/stdout
        with open(path, "wb") as stream:
            stream.write(data)
        return
    if os.path.lexists(path):
        with open(path, "rb") as existing:
            present = existing.read(_LARGEST_OURS)
        if present and not is_ours(present):
            raise FileExistsError("it exists, and envcheck did not write what it holds")
    final = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(final), f".envcheck-{os.urandom(6).hex()}")
    try:
        with open(temporary, "xb") as file:
            file.write(data)
        os.replace(temporary, final)
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)
