"""`envcheck explain`."""

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Iterator

from msgspec.structs import replace

from envcheck.case import Options
from envcheck.collect.launch import variables_for
from envcheck.collect.survey import survey
from envcheck.commands.delivery import ignored_codes
from envcheck.commands.scripts import offer_fix
from envcheck.diagnose import diagnose
from envcheck.errors import UserError, reason
from envcheck.logs.analysis import Explanation, explain
from envcheck.logs.joining import join, required_device
from envcheck.logs.reading import CHUNK, Reader
from envcheck.logs.report import LogReport, log_report, log_report_lines
from envcheck.logs.scan import Scan, scan
from envcheck.logs.tee import Tee
from envcheck.report.model import Skipped
from envcheck.report.output import complain, to_json, write_lines


def main(arguments: Namespace) -> int:
    name = "standard input" if arguments.log == "-" else arguments.log
    log, reader = _read(arguments, name)
    has_lines = arguments.log != "-" and not reader.is_notebook
    explanation = explain(log, name if has_lines else None, ignored_codes(arguments))
    report = log_report(explanation, f"{name} (its outputs)" if reader.is_notebook else name, log)
    if reader.damage:
        if not any(finding.severity == "error" for finding in report.findings):
            raise UserError(f"cannot read all of {name}: {reader.damage}; what could be read shows no cause")
        report = replace(report, skipped=[*report.skipped, Skipped("the end of the log", reader.damage)])
    crashes: list[str] = []
    if arguments.python is not None:
        try:
            report, crashes = _with_environment(arguments, explanation, report)
        except UserError as error:  # a piped log cannot be read again, so its answer is still given
            crashes = [str(error)]
    severities = {finding.severity for finding in report.findings}
    failed = "error" in severities or (arguments.strict and "warning" in severities)
    report = replace(report, ok=not failed and not crashes)
    if arguments.format == "json":
        sys.stdout.write(to_json(report))
    else:
        write_lines(log_report_lines(report, os.getcwd()), sys.stdout)
    for crash in crashes:
        complain(crash)
    return 1 if failed else 2 if crashes else 0


def _read(arguments: Namespace, name: str) -> tuple[Scan, Reader]:
    tee = Tee(sys.stderr if arguments.format == "json" else sys.stdout) if arguments.tee else None
    with _opened(arguments.log) as descriptor:

        def read() -> bytes:
            try:
                data = os.read(descriptor, CHUNK)
            except OSError as error:
                raise UserError(f"cannot read {name}: {reason(error)}") from None
            if tee:
                tee.write(data)
            return data

        reader = Reader(read, name)
        try:
            ignored_codes(arguments)  # a mistyped code is refused before a long wait
            return scan(reader), reader
        except UserError:
            while tee and read():  # the program that writes to us must not lose its output, or die of a closed pipe
                pass
            raise
        finally:
            if tee:
                tee.end_line()


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    if path == "-":
        if os.isatty(0):
            complain("reading the log from the terminal: paste it, then press Ctrl-D")
        yield 0
        return
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    except OSError as error:
        raise UserError(f"cannot read {path}: {reason(error)}") from None
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _with_environment(arguments: Namespace, explanation: Explanation, report: LogReport) -> tuple[LogReport, list[str]]:
    options = Options(
        require=required_device(explanation),
        unsafe_fixes=arguments.unsafe_fixes,
        strict=arguments.strict,
        ignore=ignored_codes(arguments),
    )
    diagnosis = diagnose(*survey(arguments.python, variables_for(arguments.python), arguments.timeout), options)
    joined = replace(
        report,
        environment=[*diagnosis.report.environment, *report.environment],
        stacks=diagnosis.report.stacks,
        findings=join(explanation, diagnosis.report.findings),
        skipped=[*report.skipped, *diagnosis.report.skipped],
        fix=offer_fix(arguments, diagnosis.plan) if diagnosis.plan else None,
    )
    return joined, diagnosis.crashes
