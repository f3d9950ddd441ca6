"""Runs the collectors, and puts their facts together."""

import contextlib
import os
from collections.abc import Mapping

from envcheck import __version__
from envcheck.collect import interpreter as python
from envcheck.collect import nvidia
from envcheck.collect.distributions import find_distributions, site_folders
from envcheck.collect.elf import read_elf
from envcheck.collect.host import conda_prefixes, read_host
from envcheck.collect.ldso import read_loader
from envcheck.collect.machine import Machine
from envcheck.collect.toolkits import find_cuda_folders
from envcheck.collect.variables import listed_variables
from envcheck.errors import UserError, reason
from envcheck.frameworks import FRAMEWORKS
from envcheck.snapshot.facts import FORMAT, Interpreter, Snapshot
from envcheck.snapshot.files import Files


def survey(
    target: str | None, variables: Mapping[str, str], timeout: float | None, *, ask_driver: bool = True
) -> tuple[Snapshot, Files]:
    """The facts about a target, and a live view of files that adds each look-up to them."""
    try:
        cwd = os.getcwd()
    except OSError as error:
        raise UserError(f"cannot tell the current folder: {reason(error)}") from None
    executable = python.find_python(target, variables)
    with contextlib.ExitStack() as children:
        python_probe = children.enter_context(python.start_probe(executable, variables, timeout))
        driver_probe = children.enter_context(nvidia.start_probe(variables, timeout)) if ask_driver else None
        answer = python.read_answer(executable, python_probe.outcome())
        interpreter = python.describe(answer, variables, cwd)
        program = read_elf(interpreter.executable)
        has_glibc = answer["libc"].startswith("glibc") and program.interpreter
        loader = read_loader(interpreter.executable, program, timeout) if has_glibc else None
        folders = [entry.folder for entry in interpreter.path]
        builds = [build for f in FRAMEWORKS for folder in folders if (build := f.read_build(folder))]
        absent = [f.name for f in FRAMEWORKS if all(build.framework != f.name for build in builds)]
        snapshot = Snapshot(
            format=FORMAT,
            envcheck=__version__,
            host=read_host(answer, interpreter, loader, variables, cwd),
            variables=listed_variables(variables),
            interpreter=interpreter,
            distributions=find_distributions(folders),
            builds=builds,
            elsewhere={name: _installed_elsewhere(name, interpreter, variables, cwd) for name in absent},
            loader=loader,
            cuda_folders=find_cuda_folders(interpreter, loader, variables, cwd) if loader else [],
            nvidia=nvidia.read_nvidia(driver_probe.outcome() if driver_probe else None, variables, timeout),
        )
    importers = [build.framework for build in builds]
    machine = Machine(
        interpreter.executable, loader, variables, search_path=folders, importers=importers, timeout=timeout
    )
    return snapshot, Files(snapshot.lookups, machine)


def _installed_elsewhere(module: str, interpreter: Interpreter, variables: Mapping[str, str], cwd: str) -> list[str]:
    """The site folders of other Pythons nearby that have the module."""
    on_path = [
        os.path.dirname(folder) for folder in variables.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)
    ]
    nearby = [os.path.join(cwd, name) for name in (".venv", "venv", "env")]
    user = [os.path.join(variables["HOME"], ".local")] if "HOME" in variables else []
    prefixes = [interpreter.prefix, variables.get("VIRTUAL_ENV"), *nearby, *on_path, *user, *conda_prefixes(variables)]
    sites = (site for prefix in filter(None, prefixes) for site in site_folders(prefix))
    found = (os.path.realpath(site) for site in sites if os.path.isfile(os.path.join(site, module, "__init__.py")))
    return list(dict.fromkeys(found))[:5]
