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

from envcheck import __version__
from envcheck.errors import UserError, reason
from envcheck.text import printable

CANNOT, CLOSED_PIPE = 2, 141
DEVICES = ("cpu", "cuda")


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 86400:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds between 0 and 86400")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="envcheck",
        description="Says whether TensorFlow will import and use the accelerator, why not, and how to repair it.",
        epilog="Exit status: 0 no error, 1 an error was found, 2 envcheck could not do its job.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"envcheck {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )

    python_help = "the target interpreter or environment folder (default: the `python` on PATH)"
    timeout_help = "the deadline of each child process (default: 15 for Python, 20 for the driver)"

    run = command("run", "diagnose, and write the fix script")
    source = run.add_mutually_exclusive_group()
    source.add_argument("--python", metavar="PATH", help=python_help)
    source.add_argument("--snapshot", metavar="FILE", help="judge saved facts instead of this machine")
    run.add_argument("--require", choices=DEVICES, help="the device that must work (default: what this machine offers)")
    run.add_argument(
        "--build", action="store_true", help="this is an image build: leave driver and hardware for run time"
    )
    run.add_argument("--profile", metavar="NAME|FILE", help="hold the environment to this profile")
    script = run.add_mutually_exclusive_group()
    script.add_argument("--fix-script", metavar="PATH", default="envcheck-fix.sh", help="default: %(default)s")
    script.add_argument("--no-fix-script", action="store_true", help="write no script")
    run.add_argument("--apply", action="store_true", help="run the script, then diagnose again")
    run.add_argument("--unsafe-fixes", action="store_true", help="allow linking a library under another version's name")
    run.add_argument("--cpu-venv", metavar="DIR", help="fix by creating a CPU-only environment in DIR")
    run.add_argument("--format", choices=("text", "json"), default="text")
    run.add_argument("--strict", action="store_true", help="fail on warnings too")
    run.add_argument(
        "--ignore", metavar="CODE", action="append", default=[], help="leave out these findings; may be repeated"
    )
    run.add_argument("--timeout", metavar="SECONDS", type=_seconds, help=timeout_help)

    snapshot = command("snapshot", "print the facts as JSON, for a bug report")
    snapshot.add_argument("--python", metavar="PATH", help=python_help)
    snapshot.add_argument("-o", "--output", metavar="FILE", help="save them to FILE")
    snapshot.add_argument("--no-mask", action="store_true", help="keep the home folder, user and host names")
    snapshot.add_argument("--timeout", metavar="SECONDS", type=_seconds, help=timeout_help)

    profiles = command("profiles", "list the profiles, or show one")
    profiles.add_argument("name", metavar="NAME|FILE", nargs="?")
    profiles.add_argument("--constraints", action="store_true", help="print its pins, for `pip install -c`")

    command("codes", "say what a finding's code means").add_argument("code", metavar="CODE", nargs="?")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # started with it closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _interrupt)
    gc.set_threshold(100_000)  # a run allocates little and is over quickly; collecting would cost a tenth of it
    try:
        try:
            arguments = build_parser().parse_args(argv)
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
