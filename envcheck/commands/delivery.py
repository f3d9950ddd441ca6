"""What the commands that report findings share: their options, the fix script's file, and the output."""

import os
import sys
from argparse import Namespace

from envcheck.codes import require_code
from envcheck.errors import reason
from envcheck.fix.plan import Plan
from envcheck.fix.script import is_powershell, is_unedited, render
from envcheck.fix.summary import summarize
from envcheck.report.model import Fix, Report
from envcheck.report.output import complain, to_json, write_lines
from envcheck.report.text import report_lines, verbatim
from envcheck.userfiles import write_ours


def ignored_codes(arguments: Namespace) -> frozenset[str]:
    return frozenset(require_code(code.strip()) for given in arguments.ignore for code in given.split(","))


def offer_fix(arguments: Namespace, plan: Plan) -> Fix:
    """Write the script. One that cannot be written goes to standard error instead."""
    if arguments.no_fix_script:
        return summarize(plan, None)
    default = "envcheck-fix.ps1" if is_powershell(plan) else "envcheck-fix.sh"
    path, script = os.path.abspath(arguments.fix_script or default), render(plan)
    try:
        write_ours(path, script, is_unedited)
    except OSError as error:
        complain(f"cannot write {path}: {reason(error)}. The script follows; --fix-script names another place.")
        if sys.stderr.isatty():
            write_lines(verbatim(os.fsdecode(script)), sys.stderr)
        else:
            sys.stderr.flush()
            sys.stderr.buffer.write(script)
        return summarize(plan, None)
    return summarize(plan, path)


def show_report(arguments: Namespace, report: Report) -> None:
    if arguments.format == "json":
        sys.stdout.write(to_json(report))
    else:
        write_lines(report_lines(report, os.getcwd()), sys.stdout)
