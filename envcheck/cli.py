"""Arguments and exit statuses. A command's module is imported only when that command runs."""

import argparse
import contextlib
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

from envcheck import __version__
from envcheck.errors import UserError, reason
from envcheck.text import printable

CANNOT, CLOSED_PIPE = 2, 141
DEVICES = ("cpu", "cuda", "metal", "tpu", "rocm")
_TIMEOUT_HELP = "the deadline of each probe (default: Python 15, driver 20, TPU 5, --deep 300)"


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 86400:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds between 0 and 86400")


def _count(text: str) -> int:
    if text.isascii() and text.isdecimal() and len(text) < 7:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")


def _add_subject(parser: argparse.ArgumentParser) -> "argparse._MutuallyExclusiveGroup":
    """What to look at. Returns the group of alternatives."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--python", metavar="PATH", help="an interpreter, an environment's folder or `reticulate` (default: `python`)"
    )
    source.add_argument("--path", metavar="DIR", help="a folder of installed packages, perhaps for another platform")
    parser.add_argument("--python-version", metavar="X.Y", help="with --path or --requirements")
    parser.add_argument("--platform", metavar="TAG", help="likewise: a wheel tag, such as macosx_14_0_arm64")
    parser.add_argument("--tpu", metavar="NAME", help="as the program passes it: a name, grpc://HOST:PORT or local")
    parser.add_argument("--tpu-zone", metavar="ZONE", default="", help="the zone that the program passes")
    parser.add_argument("--tpu-project", metavar="PROJECT", default="", help="the project that the program passes")
    parser.add_argument("--offline", action="store_true", help="open no socket, even if a TPU is configured")
    parser.add_argument("--timeout", metavar="SECONDS", type=_seconds, help=_TIMEOUT_HELP)
    return source


def _add_delivery(parser: argparse.ArgumentParser) -> None:
    """What to do with the findings."""
    script = parser.add_mutually_exclusive_group()
    script.add_argument("--fix-script", metavar="PATH", help="default: envcheck-fix.sh, or .ps1 for Windows")
    script.add_argument("--no-fix-script", action="store_true", help="write no script")
    parser.add_argument("--unsafe-fixes", action="store_true", help="allow linking a library under another's name")
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--ignore", metavar="CODE", action="append", default=[], help="leave out these findings")


def _terminal_width() -> int:
    with contextlib.suppress(OSError, ValueError):
        return os.get_terminal_size().columns or 80
    return 80


def build_parser() -> argparse.ArgumentParser:
    # Left to itself, argparse imports shutil and measures the terminal again for every argument.
    formatter = partial(argparse.HelpFormatter, width=_terminal_width() - 2)
    parser = argparse.ArgumentParser(
        prog="envcheck",
        description="Says whether TensorFlow will import and use the accelerator, why not, and how to repair it.",
        epilog="Exit status: 0 no error, 1 an error was found, 2 envcheck could not do its job.",
        allow_abbrev=False,
        formatter_class=formatter,
    )
    parser.add_argument("--version", action="version", version=f"envcheck {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            allow_abbrev=False,
            formatter_class=formatter,
        )

    run = command("run", "diagnose, and write the fix script")
    subject = _add_subject(run)
    subject.add_argument("--snapshot", metavar="FILE", help="judge saved facts instead of this machine")
    subject.add_argument(
        "--requirements", metavar="FILE", nargs="+", action="extend", help="judge a requirements or lock file, offline"
    )
    run.add_argument("--framework", metavar="NAME", action="append", default=[], help="judge only this framework")
    run.add_argument("--min-gpus", metavar="N", type=_count, default=0, help="how many GPUs it must see")
    run.add_argument("--require", choices=DEVICES, help="the device that must work (default: what this machine offers)")
    run.add_argument("--build", action="store_true", help="this is an image build: leave the hardware for run time")
    run.add_argument("--profile", metavar="NAME|FILE", help="hold the environment to this profile")
    run.add_argument("--deep", action="store_true", help="also import the framework, and compute on the device")
    run.add_argument(
        "--op", metavar="NAME[:DTYPE]", action="append", default=[], help="say which devices have a kernel for an op"
    )
    run.add_argument("--apply", action="store_true", help="run the script, then diagnose again")
    run.add_argument("--cpu-venv", metavar="DIR", help="fix by creating a CPU-only environment in DIR")
    _add_delivery(run)
    run.epilog = "After `--` may come a command. envcheck then reports on standard error, and becomes it on a pass."

    explain = command("explain", "name the cause of an error log")
    explain.add_argument("log", metavar="LOG", nargs="?", default="-", help="a file, or - for standard input (default)")
    explain.add_argument("--tee", action="store_true", help="pass the input through while reading it")
    explain.add_argument("--python", metavar="PATH", help="join the log with this environment, and write its fix")
    explain.add_argument("--timeout", metavar="SECONDS", type=_seconds, help=_TIMEOUT_HELP)
    _add_delivery(explain)

    snapshot = command("snapshot", "print the facts as JSON, for a bug report")
    _add_subject(snapshot)
    snapshot.add_argument("-o", "--output", metavar="FILE", help="save them to FILE")
    snapshot.add_argument("--no-mask", action="store_true", help="keep the home folder, user and host names")

    diff = command("diff", "show how machines differ, from their snapshots")
    diff.add_argument("snapshots", metavar="SNAPSHOT", nargs="+", help="files or folders of them; - is standard input")
    diff.add_argument("--all", action="store_true", help="also show differences that are not known to matter")
    diff.add_argument("--format", choices=("text", "json"), default="text")

    profiles = command("profiles", "list the profiles, or show one")
    profiles.add_argument("name", metavar="NAME|FILE", nargs="?")
    profiles.add_argument("--constraints", action="store_true", help="print its pins, for `pip install -c`")

    command("codes", "say what a finding's code means").add_argument("code", metavar="CODE", nargs="?")
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """For `run`, the words after the first `--` are a command, and go in `then` untouched."""
    words = list(argv)
    end = words.index("--") if words[:1] == ["run"] and "--" in words else len(words)
    arguments = build_parser().parse_args(words[:end], argparse.Namespace(then=words[end + 1 :]))
    if end < len(words) and not arguments.then:
        raise UserError("there is no command after `--`")
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # started with it closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
        signal.signal(signal.SIGTERM, _interrupt)
    gc.set_threshold(100_000)  # a run allocates little and is over quickly; collecting would cost a tenth of it
    try:
        try:
            arguments = parse(sys.argv[1:] if argv is None else argv)
            status: int = importlib.import_module(f"envcheck.commands.{arguments.command}").main(arguments)
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        importlib.import_module("envcheck.collect.child").end_children()
        return _stop(128 + int(interrupt.args[0] if interrupt.args else signal.SIGINT), "interrupted")
    except BrokenPipeError:
        return _stop(CLOSED_PIPE)
    except UserError as error:
        return _stop(CANNOT, str(error))
    except OSError as error:
        return _stop(CANNOT, f"{error.filename or 'input or output failed'}: {reason(error)}")
    except Exception as error:
        if os.environ.get("ENVCHECK_DEBUG"):
            raise
        return _stop(CANNOT, f"internal error: {type(error).__name__}: {error} (ENVCHECK_DEBUG=1 shows where)")
    return status


def entry() -> NoReturn:
    """The program. It leaves without Python's teardown, which would add a twentieth to a run."""
    # PYTHONPATH is part of what we judge, and may hold another Python's packages; ours must come first.
    theirs = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    sys.path.sort(key=lambda entry: entry in theirs)
    status = main()
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    os._exit(status)


def _interrupt(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)


def _stop(status: int, message: str = "") -> int:
    with contextlib.suppress(OSError):
        if message:
            print(f"envcheck: {printable(message)}", file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # else Python flushes again on the way out, and complains
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
