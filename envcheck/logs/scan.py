"""One pass over a log of any size, keeping only the lines that signatures match."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from msgspec import Struct

from envcheck.logs.catalog import pattern, patterns, signatures
from envcheck.logs.cleaning import Page
from envcheck.logs.haystack import Haystack
from envcheck.logs.sieve import Sieve
from envcheck.text import without_credentials

BLOCK = 128 << 10
_ALWAYS_READ = 2  # blocks at the start; the last one is always read too
_OVERLAP, _LOOKAHEAD = 2 << 10, 32 << 10
_MOST_HITS = 24  # of one signature
_MOST_MATCHES = 100  # of one pattern in one block
_QUOTED = 240

_EXCEPTION = r"(?:\b[A-Z]\w{0,60}(?:Error|Exception)|\bException|\berrors(?:_impl)?\.[A-Z]\w{1,40})\b"
_RAISED = re.compile(
    rf"{_EXCEPTION}(?: \(see above for traceback\))?[:(]|\bF(?:\d{{4}})? |Check failed|^Error(?: in |: )"
)
_ONLY_LOGGED = re.compile(r"Warning\b|\b(?:WARNING|WARN|INFO|DEBUG)\b|^warning\b|(?:^|: )[IW](?:\d{4})? ")
_FAILURE = re.compile(
    rf"^[ \t]{{0,12}}(?:[a-z_][\w.]{{0,80}}\.)?{_EXCEPTION}(?::|$| \(see)|^Error(?: in |: )"
    r"|^(?:Segmentation fault|Fatal Python error|Bus error|Killed$)|^[\d:. -]{0,30}F(?:\d{4})? .{0,200}\.(?:cc|h):\d",
    re.MULTILINE,
)
# What a launcher, a shell or a CI system says after the real error.
_RELAYED = re.compile(
    r"ChildFailedError|CalledProcessError|ProcessExitedException|^Error: .{0,80}\bexit(?:ed with)? (?:code|status)"
    r"|^(?:Segmentation fault|Fatal Python error)"
)
_LOGGER = re.compile(r"\.(?:cc|h|py):\d+\] ")
_FRAME = re.compile(r"\s{0,12}File |\S{1,300}\.py(?::\d{1,6}:)? in ")
_NUMBERED_SOURCE = re.compile(r"\s{0,12}\d{1,5} [\s\u2502]{0,60}(?:raise |assert |print\(|[\w.]{1,40}\(|f?[\"'#])")


class Hit(Struct, frozen=True):
    name: str  # of the signature
    line: int
    quote: str
    fields: dict[str, str] = {}
    raised: bool = False  # the line is an exception or an abort
    logged: bool = False  # the line is a warning, or less
    context: str = ""  # what follows, for the signatures that have a parser


class Failure(Struct, frozen=True):
    """An exception, whether or not a signature knows it."""

    line: int
    quote: str
    context: str  # with the statement that raised it, and the rest of its message
    frame: str  # the line that names the file that raised it, or that asked for the missing attribute
    is_mute: bool = False  # it is an abort, or only relays a failure, so it says nothing of the reason


class Scan(Struct):
    hits: dict[str, list[Hit]] = {}
    last_failure: Failure | None = None
    lines: int = 0
    is_complete: bool = True  # false if the sieve gave up on some patterns


def scan(chunks: Iterable[bytes]) -> Scan:
    """`chunks` are UTF-8, cut anywhere."""
    result, sieve = Scan(), Sieve()
    blocks = _blocks(chunks)
    block, count = next(blocks, b""), 0
    while block:
        following = next(blocks, b"")
        reach = block + _whole_lines(following, _OVERLAP)
        is_last = len(following) < BLOCK // 2
        if count < _ALWAYS_READ or is_last or sieve.passes(reach):
            page = Page((block + _whole_lines(following, _LOOKAHEAD)).decode(errors="replace"), result.lines + 1)
            _read(page, result.lines + 1 + reach.count(b"\n"), result)
        result.lines += block.count(b"\n") + (not following and not block.endswith(b"\n"))
        block, count = following, count + 1
    result.is_complete = not sieve.gave_up
    return result


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) > BLOCK:
            end = pending.rfind(b"\n", BLOCK // 2, BLOCK) + 1 or BLOCK
            yield bytes(pending[:end])
            del pending[:end]
    yield bytes(pending)


def _whole_lines(data: bytes, size: int) -> bytes:
    return data if len(data) <= size else data[: data.rfind(b"\n", size // 2, size) + 1 or size]


def _read(page: Page, last_line: int, result: Scan) -> None:
    haystack = Haystack(page.text)
    for name, candidate in patterns():
        hits = result.hits.get(name, [])
        for match in islice(haystack.matches(candidate), _MOST_MATCHES):
            if len(hits) >= _MOST_HITS or page.numbers[page.index(match.start())] > last_line:
                break
            hit = _hit(name, page, match)
            if hit and not any(_repeats(hit, earlier) for earlier in hits):
                hits.append(hit)
        if hits:
            result.hits[name] = hits
    result.last_failure = _last_failure(page) or result.last_failure


def _last_failure(page: Page) -> Failure | None:
    indexes = [page.index(match.start()) for match in _FAILURE.finditer(page.text)]
    if not indexes:
        return None
    index = next((index for index in indexes[::-1] if not _RELAYED.search(page.lines[index][:200])), indexes[-1])
    before = [line[:1000] for line in page.lines[max(0, index - 12) : index]]
    statement = [line for line in before[-2:] if line.startswith((" ", "-->", "---")) and not _FRAME.match(line)]
    rest = takewhile(lambda line: not _LOGGER.search(line[:200]), page.lines[index + 1 : index + 3])
    context = "\n".join(line[:1000] for line in [*statement, page.lines[index], *rest])
    frame = next((line for line in before[::-1] if _FRAME.match(line) and "__getattr__" not in line), "")
    is_mute = any(kind.search(page.lines[index][:200]) for kind in (_RELAYED, _LOGGER))
    return Failure(page.numbers[index], _quote(page.lines[index], 0), context, frame, is_mute)


def _repeats(hit: Hit, earlier: Hit) -> bool:
    return (hit.fields, hit.raised, hit.logged) == (earlier.fields, earlier.raised, earlier.logged)


def _hit(name: str, page: Page, match: re.Match[str]) -> Hit | None:
    signature = signatures()[name]
    index = page.index(match.start())
    column = match.start() - page.starts[index]
    lead = page.lines[index][max(0, column - 1000) : column + 40]
    if signature.code and _NUMBERED_SOURCE.match(lead):  # IPython shows the lines around one that failed
        return None
    end = page.starts[min(page.index(match.end() - 1) + 2, len(page.lines))]
    start = max(min(page.starts[index], match.start() - 20), match.start() - 300, 0)  # a little more, for wrapped lines
    beside = page.text[start : min(max(end, match.end() + 400), match.end() + 2000)]
    if any(pattern(source).regex.search(beside) for source in signature.unless_beside):
        return None
    fields = {key: re.sub(r"\s+", " ", text.replace("\n", "")) for key, text in match.groupdict().items() if text}
    logged = bool(_ONLY_LOGGED.search(lead))
    last = min(page.index(match.end() - 1), index + 3)
    return Hit(
        name,
        page.numbers[index],
        _quote(" ".join(page.lines[index : last + 1]), column),
        fields,
        raised=not logged and bool(_RAISED.search(lead)),
        logged=logged,
        context=page.text[match.start() : match.start() + _LOOKAHEAD] if signature.detail == "placement" else "",
    )


def _quote(line: str, column: int) -> str:
    """The part of a line around a column, without a logger's time stamp and source file."""
    start = max(0, column - 2000)
    line, column = without_credentials(line[start : column + 2000]), column - start
    if header := _LOGGER.search(line[: column + 1]):
        line, column = line[header.end() :], column - header.end()
    if column > _QUOTED // 2 and len(line) > _QUOTED:
        line = "..." + line[column - _QUOTED // 3 :]
    line = " ".join(line.split())
    return line if len(line) <= _QUOTED else f"{line[:_QUOTED]}..."
