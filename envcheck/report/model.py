"""The report's types. Their fields are the JSON's keys, which programs rely on: add, but never change or remove."""

from typing import Any, Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Stack(Struct, frozen=True):
    framework: str
    version: str | None
    imports: bool | None
    device: str | None
    profile: str
    distribution: str
    required: str
    verdict: str


class Finding(Struct, frozen=True):
    code: str
    severity: Severity
    framework: str | None
    message: str
    evidence: list[str] = []
    advice: list[str] = []
    location: str | None = None


class Skipped(Struct, frozen=True):
    check: str
    reason: str
    framework: str | None = None


class Fix(Struct, frozen=True):
    steps: list[str]
    script: str | None
    python: str
    env_file: str | None
    dockerfile: list[str] = []  # under --build, the ENV lines that no script can stand in for
    project_lines: list[str] = []  # requirements to add to a locked project
    lock_files: list[str] = []


class Report(Struct, frozen=True, kw_only=True):
    schema: int = 1
    ok: bool
    environment: list[str]
    stacks: list[Stack]
    findings: list[Finding]
    skipped: list[Skipped]
    fix: Fix | None = None
    applied: Fix | None = None  # what --apply ran before this diagnosis
    settings: str | None = None  # the file that stood in for flags

    def render(self, format: str = "text") -> str:
        """As `--format` prints it: text, json, junit, github or markdown."""
        from envcheck.report.formats import render

        only_warned = not self.ok and all(finding.severity != "error" for finding in self.findings)
        return render(self, format, strict=only_warned)

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_markdown_(self) -> str:
        return self.render("markdown")

    def _repr_html_(self) -> str:
        from envcheck.report.html import to_html

        return to_html(self)


class LogReport(Report, frozen=True, kw_only=True):
    cause: str | None  # the code of the log's own root cause
    verdict: str
