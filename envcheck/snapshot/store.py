"""Reading a stored snapshot."""

import json
import re

import msgspec

from envcheck.errors import UserError, reason
from envcheck.snapshot.facts import FORMAT, Snapshot
from envcheck.userfiles import decode_text, read_whole

LARGEST = 32 << 20


def load_snapshot(path: str) -> Snapshot:
    """`-` is standard input. A Markdown fence around the JSON, as in a bug report, is passed over."""
    try:
        text = decode_text(read_whole(path, LARGEST)).strip()
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot read the snapshot {path}: {reason(error)}") from None
    try:
        document = json.loads(re.sub(r"\A```\w*", "", text, count=1).removesuffix("```"))
    except RecursionError:
        raise UserError(f"{path} is not a snapshot: its JSON is nested too deeply") from None
    except ValueError as error:
        raise UserError(
            f"{path} is not a snapshot: " + (f"its JSON is broken or cut short: {error}" if text else "it is empty")
        ) from None
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(version, int):
        is_report = isinstance(document, dict) and "findings" in document
        raise UserError(f"{path} is {'a report, ' * is_report}not a snapshot; `envcheck snapshot -o FILE` makes one")
    if version != FORMAT:
        raise UserError(
            f"{path} is a snapshot of format {version}, and this envcheck reads format {FORMAT}; upgrade it"
        )
    try:
        return msgspec.convert(document, Snapshot)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(f"the snapshot {path} is corrupt: {error}") from None


def is_snapshot(data: bytes) -> bool:
    return bool(re.match(rb'\{\s*"format": \d+,\s*"envcheck":', data))
