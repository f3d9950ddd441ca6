"""The work of `envcheck run`: diagnose, write the script, perhaps apply it, and report."""

import os
import subprocess
import sys
from argparse import Namespace

from msgspec.structs import replace

from envcheck.case import Options
from envcheck.catalog.load import load
from envcheck.collect.child import describe_status
from envcheck.collect.launch import Probes, variables_for
from envcheck.commands.delivery import ignored_codes, offer_fix, show_report
from envcheck.commands.subject import look
from envcheck.diagnose import Diagnosis, diagnose
from envcheck.errors import UserError
from envcheck.fix.actions import changed_variables
from envcheck.fix.helpers import VENV_MARK
from envcheck.fix.plan import Plan
from envcheck.fix.script import is_powershell, is_unedited, render
from envcheck.fix.summary import summarize
from envcheck.report.model import Finding, Fix
from envcheck.report.output import complain, write_lines
from envcheck.report.text import Line, verbatim
from envcheck.snapshot.files import Files
from envcheck.snapshot.store import load_snapshot
from envcheck.userfiles import write_ours


def examine(arguments: Namespace, probes: Probes | None) -> int:
    options = _options(arguments)
    diagnosis = _diagnose(arguments, options, probes)
    if options.cpu_venv and diagnosis.plan is None:
        raise UserError("cannot make a CPU environment: no release has a wheel for this Python and machine")
    fix = offer_fix(arguments, diagnosis.plan) if diagnosis.plan else None
    report = replace(diagnosis.report, fix=fix)
    if arguments.apply and diagnosis.plan and fix:
        diagnosis = _apply(arguments, options, diagnosis.plan, fix)
        report = diagnosis.report
    show_report(arguments, report)
    if options.build and diagnosis.plan and not report.ok and not report.applied:
        _show_script(arguments, diagnosis.plan)
    for crash in diagnosis.crashes:
        complain(crash)
    failed = any(finding.severity == "error" for finding in report.findings)
    return 0 if report.ok else 2 if diagnosis.crashes and not failed else 1


def _options(arguments: Namespace) -> Options:
    needs_machine = [flag for flag in ("apply", "deep", "op") if getattr(arguments, flag)]
    if needs_machine and (arguments.snapshot is not None or arguments.path is not None):
        raise UserError(f"--{needs_machine[0]} cannot be used with --snapshot or --path: it needs the machine itself")
    if arguments.snapshot is not None and (arguments.tpu is not None or arguments.tpu_zone or arguments.tpu_project):
        raise UserError("a snapshot holds the TPU settings that it was made with; give them to `envcheck snapshot`")
    profile = None if arguments.profile is None else load(arguments.profile)
    return Options(
        require=arguments.require,
        build=arguments.build,
        profile=profile,
        unsafe_fixes=arguments.unsafe_fixes,
        cpu_venv=None if arguments.cpu_venv is None else _venv_folder(arguments.cpu_venv),
        strict=arguments.strict,
        ignore=ignored_codes(arguments),
    )


def _venv_folder(given: str) -> str:
    folder = os.path.abspath(os.path.expanduser(given))
    is_free = not os.path.lexists(folder) or (os.path.isdir(folder) and not os.listdir(folder))
    if not is_free and not os.path.exists(os.path.join(folder, VENV_MARK)):
        raise UserError(f"--cpu-venv: {folder} has other contents; name a new or empty folder")
    if os.pathsep in folder:
        raise UserError(f"--cpu-venv: Python refuses to make an environment in a path with `{os.pathsep}` in it")
    return folder


def _diagnose(arguments: Namespace, options: Options, probes: Probes | None) -> Diagnosis:
    if arguments.snapshot is not None:
        snapshot = load_snapshot(arguments.snapshot)
        return diagnose(snapshot, Files(snapshot.lookups), options)
    snapshot, files = look(arguments, probes, wants_tpu=options.device in (None, "tpu") and not options.build)
    diagnosis = diagnose(snapshot, files, options)
    if not (probes and (arguments.deep or arguments.op)):
        return diagnosis
    from envcheck.commands.deep import run_trials

    return diagnose(
        replace(snapshot, trials=run_trials(arguments, snapshot, diagnosis.report, probes.variables)), files, options
    )


def _apply(arguments: Namespace, options: Options, plan: Plan, applied: Fix) -> Diagnosis:
    """Run the script, with its output on standard error, and diagnose what it leaves."""
    status = _execute(plan)
    variables = variables_for(arguments.python)
    if not (options.build or status):  # a later CMD sources nothing, so an image is judged without the env file
        variables = changed_variables(variables, plan.actions)
    python = plan.snapshot.interpreter.executable if status else plan.python
    if options.cpu_venv and not status:
        options = replace(options, cpu_venv=None, require="cpu")
    after = _diagnose(arguments, options, Probes(python, variables, arguments.timeout, ask_driver=not options.build))
    report = replace(after.report, applied=applied, fix=summarize(after.plan, None) if after.plan else None)
    if status:
        advice = ["see its output above; it is safe to run again"]
        failure = Finding("fix.failed", "error", None, f"The fix script {describe_status(status)}", advice=advice)
        report = replace(report, ok=False, findings=[failure, *report.findings])
    return replace(after, report=report)


def _execute(plan: Plan) -> int:
    def run(*command: str | bytes) -> int:
        sys.stderr.flush()
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode

    if not is_powershell(plan):
        return run("/bin/sh", "-c", render(plan), "envcheck-fix.sh")
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        write_ours(path := os.path.join(folder, "envcheck-fix.ps1"), render(plan), is_unedited)
        return run("powershell", "-NoProfile", "-ExecutionPolicy", "Bypass", "-File", path)


def _show_script(arguments: Namespace, plan: Plan) -> None:
    """A failed image build loses its files, so its log must hold the repair."""
    title = Line("The repair ", "bold", "(add --apply to this step to run it):")
    lines = [Line(), title, *verbatim(os.fsdecode(render(plan)))]
    write_lines(lines, sys.stderr if arguments.format == "json" else sys.stdout)
