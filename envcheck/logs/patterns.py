"""The signatures' pattern language: regular expressions that survive wrapped lines and cannot blow up.

A pattern ignores case. Its plain words outside brackets, the anchors, are looked for before it is even compiled.
A space is any white space or none, a backtick any quote or none, and ` ... ` up to 300 characters, across lines.
A line may break inside any plain word. `*` and `+` stop at 200. `(?<name>...)` captures a field, and `<version>`
stands for a dotted number.
"""

import re
import string
from collections.abc import Iterator
from functools import cached_property

_TOKEN = re.compile(r" \.\.\. |<version>|\(\?<\w+>|\(\?(?:<?[=!]|:)|\[(?:\\.|[^\]])+\]|\{[\d,]+\}|\\.|.", re.DOTALL)
_SPECIAL = {
    " ... ": r"[\s\S]{0,300}?",
    "<version>": r"\d{1,9}(?:\.\d{1,9}){0,4}",
    " ": r"\s{0,40}",
    "`": "(?:\\\\?['\"`\u2018\u2019\u201c\u201d]\n?)?",
    "*": "{0,200}",
    "+": "{1,200}",
}
_LETTERS = bytes(ord(chr(byte).lower()) if chr(byte) in string.ascii_letters else 32 for byte in range(256))


def spaced(data: bytes) -> bytes:
    """Lower-case letters, with a space for everything else."""
    return data.translate(_LETTERS)


def squashed(data: bytes) -> bytes:
    """Only the letters, so that neither wrapping nor quoting matters."""
    return spaced(data).translate(None, b" ")


def _is_plain(token: str) -> bool:
    if token.startswith("\\"):
        return not token[1].isalnum()
    return len(token) == 1 and token not in ".^$*+?|()"


class Pattern:
    def __init__(self, source: str) -> None:
        self.source = source
        self._tokens: list[str] = _TOKEN.findall(source)
        outline = "".join(self._outline())
        self.anchors = sorted({squashed(run.encode()) for run in outline.split("\0")} - {b""}, key=len, reverse=True)
        self.words = frozenset(
            word.lower().encode() for word in re.findall(r"[A-Za-z\0]+", outline) if "\0" not in word
        )

    def _outline(self) -> Iterator[str]:
        """The text that every match holds, with a zero byte wherever there may be other letters."""
        groups: list[bool] = []  # whether each open group is a capture that the pattern starts with
        for index, token in enumerate(self._tokens):
            if token.startswith("("):
                groups.append(index == 0 and token.endswith(">"))
                yield "" if groups[-1] else "\0"
            elif all(groups) and token in (r"\b", "<version>", r"[/\\]"):
                yield " "
            else:
                yield token[-1] if all(groups) and self._stands_alone(index) else "\0"
            if token == ")":
                groups.pop()

    def may_match(self, letters: bytes) -> bool:
        """`letters` is the squashed text."""
        return all(anchor in letters for anchor in self.anchors)

    def _stands_alone(self, index: int) -> bool:
        """Whether this token is one character that must be there exactly once."""
        following = self._tokens[index + 1] if index + 1 < len(self._tokens) else " "
        return _is_plain(self._tokens[index]) and following[0] not in "?*+{"

    @cached_property
    def regex(self) -> re.Pattern[str]:
        parts, groups = [], [""]
        for index, token in enumerate(self._tokens):
            if token.startswith("("):
                groups.append(token)
            if "(?<!" in groups or "(?<=" in groups:  # a look-behind must have one width
                parts.append(token)
            elif token in _SPECIAL:
                parts.append(_SPECIAL[token])
            elif token.startswith("(?<"):
                parts.append(f"(?P{token[2:]}")
            elif self._may_break_before(index) and "(?!" not in groups:
                parts.append(f"\n?{token}")
            else:
                parts.append(token)
            if token == ")":
                groups.pop()
        return re.compile("".join(parts), re.IGNORECASE | re.MULTILINE | re.ASCII)

    def _may_break_before(self, index: int) -> bool:
        return index > 0 and self._stands_alone(index) and self._tokens[index - 1] != " "
