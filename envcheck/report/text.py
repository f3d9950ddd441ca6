"""The report as lines for people to read."""

import os
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from envcheck.report.model import Finding, Fix, Report, Stack
from envcheck.text import counted, listing, printable

_COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}


class Line(NamedTuple):
    """A styled label, then plain text. `hang` is the indent of continuation lines; None means that it must not fold."""

    label: str = ""
    style: str = ""
    text: str = ""
    hang: int | None = 0


def report_lines(report: Report, cwd: str = "") -> Iterator[Line]:
    if report.applied:
        yield Line("Applied: ", "bold", "; ".join(report.applied.steps), 2)
        yield Line()
    names = [f"{stack.distribution} {stack.version or ''}".strip() for stack in report.stacks]
    yield Line(" · ".join([*names, *report.environment]), "bold")
    yield from (_verdict(stack, report) for stack in report.stacks)
    for finding in report.findings:
        yield Line()
        yield from _finding(finding)
    reasons: dict[str, list[str]] = {}
    for skipped in report.skipped:
        reasons.setdefault(skipped.reason, []).append(skipped.check)
    yield from [Line()] * bool(reasons)
    for reason, checks in reasons.items():
        yield Line("skipped: ", "dim", f"{listing(checks, 8)} ({reason})", 2)
    if report.fix:
        yield from _fix(report.fix, cwd)
    elif report.applied:
        yield from _afterwards(report.applied)


def _verdict(stack: Stack, report: Report) -> Line:
    if any(finding.severity == "error" and finding.framework == stack.framework for finding in report.findings):
        return Line("✗ ", "bold red", stack.verdict, 2)
    as_required = stack.required == "cpu" or stack.device in (stack.required, None)
    mark, style = ("✓ ", "bold green") if stack.imports and as_required and report.ok else ("! ", "bold yellow")
    return Line(mark, style, stack.verdict, 2)


def _finding(finding: Finding) -> Iterator[Line]:
    yield Line(f"{finding.severity}[{finding.code}] ", _COLOURS[finding.severity], finding.message, 2)
    yield from (Line("    ", "", line, 6) for line in finding.evidence)
    yield from (Line("       " if index else "  fix: ", "green", line, 9) for index, line in enumerate(finding.advice))


def _fix(fix: Fix, cwd: str) -> Iterator[Line]:
    if fix.project_lines:
        yield Line()
        locks = listing(map(os.path.basename, fix.lock_files))
        yield Line(text=f"This project is locked ({locks}). Add these to it, or a sync will undo the fix:")
        yield from (Line("    ", "", line, None) for line in fix.project_lines)
    if fix.dockerfile:
        yield Line()
        yield Line(text="No script can set a variable in an image. Add this to the Dockerfile, before this step:")
        yield from (Line("    ", "", line, None) for line in fix.dockerfile)
    if fix.script:
        name = os.path.basename(fix.script) if os.path.dirname(fix.script) == cwd else fix.script
        command = shlex.quote(f"./{name}" if name.startswith("-") else name)
        yield Line()
        shell = "powershell -ExecutionPolicy Bypass -File" if name.endswith(".ps1") else "sh"
        steps = counted(len(fix.steps), "step")
        yield Line("Wrote ", "bold", f"{name} ({steps}). Read it, then run: {shell} {command}", None)


def _afterwards(fix: Fix) -> Iterator[Line]:
    yield Line()
    yield Line(text=f"The interpreter to use is {fix.python}", hang=None)
    if fix.env_file:
        yield Line(text=f"In shells that are open already, run: . {shlex.quote(fix.env_file)}", hang=None)


def verbatim(text: str) -> list[Line]:
    return [Line(text=line, hang=None) for line in text.removesuffix("\n").split("\n")]


def safe(line: Line) -> Line:
    return line._replace(label=printable(line.label), text=printable(line.text))
