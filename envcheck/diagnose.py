"""From facts to a report and a plan. Pure: the machine is seen only through the snapshot and its view of files."""

from msgspec import Struct

from envcheck.case import Case, Options, installed_framework
from envcheck.checks.base import Accelerator
from envcheck.fix.plan import Plan, make_plan
from envcheck.frameworks import FRAMEWORKS
from envcheck.frameworks.base import Framework
from envcheck.judge import Verdict
from envcheck.packages import Packages
from envcheck.registry import ACCELERATORS
from envcheck.report.model import SEVERITIES, Report
from envcheck.snapshot.facts import Distribution, Snapshot
from envcheck.snapshot.files import Files


class Diagnosis(Struct, frozen=True):
    report: Report  # without `fix`, which depends on where the script is written
    plan: Plan | None
    crashes: list[str]


def diagnose(snapshot: Snapshot, files: Files, options: Options) -> Diagnosis:
    packages = Packages(snapshot, files)
    found = [(framework, installed_framework(snapshot, packages, framework)) for framework in FRAMEWORKS]
    asked = options.profile.release.framework if options.profile else None
    subjects = [(framework, there) for framework, there in found if there or framework.name == asked] or found[:1]
    verdicts = [
        Verdict(
            Case(
                snapshot,
                files,
                options,
                framework,
                there,
                packages,
                _required(snapshot, packages, options, framework, there),
            )
        )
        for framework, there in subjects
    ]
    findings = sorted(
        (f for verdict in verdicts for f in verdict.findings()), key=lambda f: SEVERITIES.index(f.severity)
    )
    failing = ("error", "warning") if options.strict else ("error",)
    crashes = [crash for verdict in verdicts for crash in verdict.crashes]
    report = Report(
        ok=not crashes and all(finding.severity not in failing for finding in findings),
        environment=_environment(snapshot, options),
        stacks=[verdict.stack() for verdict in verdicts if verdict.case.is_installed],
        findings=findings,
        skipped=[skipped for verdict in verdicts for skipped in verdict.skipped],
    )
    return Diagnosis(report, make_plan(verdicts), crashes)


def _environment(snapshot: Snapshot, options: Options) -> list[str]:
    interpreter = snapshot.interpreter
    words = [f"Python {interpreter.version}"]
    words += [f"{interpreter.executable}, reticulate's choice by {interpreter.chosen_by}"] * bool(interpreter.chosen_by)
    if snapshot.host.absent:
        return [*words, f"a folder for {snapshot.host.name or snapshot.host.system} on {snapshot.host.machine}"]
    if options.build:
        return [*words, "image build"]
    return [*words, *filter(None, (accelerator.describe(snapshot) for accelerator in ACCELERATORS))]


def _required(
    snapshot: Snapshot, packages: Packages, options: Options, framework: Framework, installed: Distribution | None
) -> Accelerator | None:
    """The accelerator that must work: as asked; in an image, as the packages imply; else as the machine offers."""
    if options.device:
        return next((accelerator for accelerator in ACCELERATORS if accelerator.name == options.device), None)
    named = framework.distributions.get(installed.name) if installed else None
    # A build for one device prefers it, on a machine that has several.
    for accelerator in sorted(ACCELERATORS, key=lambda one: one.name not in (named, "tpu")):
        if options.build or snapshot.host.absent:
            if accelerator.name == named or accelerator.implied(packages):
                return accelerator
        elif accelerator.offered(snapshot, packages):
            return accelerator
    return None


def rehearse(snapshot: Snapshot, files: Files) -> None:
    """Ask everything that any later run could, so that the snapshot holds the answers."""
    for require in (None, "cpu", *(accelerator.name for accelerator in ACCELERATORS)):
        for build in (False, True):
            for unsafe in (False, True):
                diagnose(snapshot, files, Options(require=require, build=build, unsafe_fixes=unsafe))
