"""Joining what a log shows with what its environment shows now."""

from msgspec.structs import replace

from envcheck.logs.analysis import Explanation, matches
from envcheck.report.model import SEVERITIES, Finding


def required_device(explanation: Explanation) -> str | None:
    """A log that failed for want of the GPU says that the GPU is required."""
    first = next((finding.code for finding in explanation.findings if finding.severity == "error"), "")
    return "cuda" if matches(first, ["cuda.*", "driver.*"]) or "driver.*" in explanation.follows else None


def join(explanation: Explanation, diagnosed: list[Finding]) -> list[Finding]:
    """One finding for a cause that both show. What the log's cause follows from comes before it."""
    rest = list(diagnosed)
    joined = []
    for logged in explanation.findings:
        if twin := next((finding for finding in rest if finding.code == logged.code), None):
            rest.remove(twin)
            logged = _merged(logged, twin)
        joined.append(logged)
    deeper = [finding for finding in rest if finding.severity == "error" and matches(finding.code, explanation.follows)]
    ordered = [*deeper, *joined, *(finding for finding in rest if finding not in deeper)]
    return sorted(ordered, key=lambda finding: SEVERITIES.index(finding.severity))


def _merged(logged: Finding, diagnosed: Finding) -> Finding:
    """The environment knows the versions and the repair; the log, the lines and that it did fail."""
    return replace(
        diagnosed,
        severity=min(logged.severity, diagnosed.severity, key=SEVERITIES.index),
        evidence=[*logged.evidence, *diagnosed.evidence],
        advice=[*diagnosed.advice, *logged.advice[-1:]] if diagnosed.advice else logged.advice,
        location=logged.location or diagnosed.location,
    )
