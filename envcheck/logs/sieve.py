"""Deciding cheaply which blocks of a long log deserve a close reading."""

from collections import Counter

from envcheck.logs.catalog import patterns
from envcheck.logs.cleaning import without_escapes
from envcheck.logs.patterns import Pattern, spaced, squashed

_SHAPE = bytes.maketrans(b"123456789\r", b"000000000\n")
_REMEMBERED_BYTES = 8 << 20
_BYTES_PER_ENTRY = 100
_READINGS_PER_SIGNATURE = 6


class Sieve:
    """Each step is dearer than the one before, and sees less: new lines, their words, anchors, whole patterns."""

    def __init__(self) -> None:
        self._shapes: set[bytes] = set()
        self._remembered = 0
        self._passes: Counter[str] = Counter()
        self._vocabulary = frozenset(word for _, pattern in patterns() for word in pattern.words)
        self._candidates: dict[frozenset[bytes], list[tuple[str, Pattern]]] = {}

    def passes(self, block: bytes) -> bool:
        fresh = self._fresh(block)
        if b"\x1b" in fresh or b"\\u001b" in fresh:
            fresh = without_escapes(fresh.decode(errors="replace")).encode()
        if b"\\n" in fresh:
            fresh = fresh.replace(b"\\n", b"\n").replace(b"\\t", b"\t")
        letters = squashed(fresh)
        anchored = [
            (name, pattern)
            for name, pattern in self._with_words(self._vocabulary.intersection(spaced(fresh).split()))
            if self._passes[name] < _READINGS_PER_SIGNATURE and pattern.may_match(letters)
        ]
        text = fresh.decode(errors="replace") if anchored else ""
        names = {name for name, pattern in anchored if pattern.regex.search(text)}
        self._passes.update(names)
        return bool(names)

    def _fresh(self, block: bytes) -> bytes:
        """The lines that differ from all earlier ones in more than their digits."""
        shapes = block.translate(_SHAPE).split(b"\n")
        new = set(shapes) - self._shapes
        if not new:
            return b""
        self._remembered += sum(map(len, new)) + _BYTES_PER_ENTRY * len(new)
        if self._remembered > _REMEMBERED_BYTES:
            self._shapes, self._remembered = set(), 0
        self._shapes |= new
        lines = dict(zip(shapes, block.replace(b"\r", b"\n").split(b"\n"), strict=True))
        return b"\n".join([line for shape, line in lines.items() if line and shape in new])

    def _with_words(self, words: frozenset[bytes]) -> list[tuple[str, Pattern]]:
        """One word of a longer anchor may be missing, since a wrapped line breaks it."""
        if words not in self._candidates:
            if len(self._candidates) > 1000:
                self._candidates.clear()
            self._candidates[words] = [
                (name, pattern)
                for name, pattern in patterns()
                if len(pattern.words - words) <= (len(pattern.words) > 2)
            ]
        return self._candidates[words]
