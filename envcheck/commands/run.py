"""`envcheck run`: starts the probes, and only then loads the code that will judge their answers."""

import contextlib
from argparse import Namespace

from envcheck.collect.launch import Probes, variables_for


def main(arguments: Namespace) -> int:
    probes = None
    if arguments.snapshot is None and arguments.path is None and arguments.requirements is None:
        probes = Probes(
            arguments.python, variables_for(arguments.python), arguments.timeout, ask_driver=not arguments.build
        )
    with probes or contextlib.nullcontext():
        from envcheck.commands.doctor import examine

        return examine(arguments, probes)
