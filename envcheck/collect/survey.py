"""Runs the collectors, and puts their facts together."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from envcheck import __version__
from envcheck.collect import interpreter as python
from envcheck.collect import nvidia
from envcheck.collect.amd import read_amd
from envcheck.collect.disk import portable
from envcheck.collect.distributions import find_distributions, site_folders
from envcheck.collect.elf import read_elf
from envcheck.collect.host import conda_prefixes, read_host
from envcheck.collect.ldso import read_loader
from envcheck.collect.machine import Machine
from envcheck.collect.macos import with_macos
from envcheck.collect.plugins import find_plugins
from envcheck.collect.reticulate import find_reticulate_python, with_renviron
from envcheck.collect.toolkits import find_cuda_folders
from envcheck.collect.tpu import contact_tpu, read_tpu
from envcheck.collect.variables import listed_variables
from envcheck.collect.windows import find_dll_folders
from envcheck.errors import UserError, reason
from envcheck.frameworks import FRAMEWORKS
from envcheck.snapshot.facts import FORMAT, Interpreter, Snapshot, TpuSettings
from envcheck.snapshot.files import Files

RETICULATE = "reticulate"


def survey(
    target: str | None,
    variables: Mapping[str, str],
    timeout: float | None,
    *,
    ask_driver: bool = True,
    use_network: bool = False,
    tpu: TpuSettings | None = None,
) -> tuple[Snapshot, Files]:
    """The facts about a target, and a live view of files that adds each look-up to them."""
    try:
        cwd = portable(os.getcwd())
    except OSError as error:
        raise UserError(f"cannot tell the current folder: {reason(error)}") from None
    target, rule = find_reticulate_python(variables) if target == RETICULATE else (target, "")
    executable = python.find_python(target, variables)
    with contextlib.ExitStack() as children:
        python_probe = children.enter_context(python.start_probe(executable, variables, timeout))
        driver_probe = children.enter_context(nvidia.start_probe(variables, timeout)) if ask_driver else None
        answer = python.read_answer(executable, python_probe.outcome())
        snapshot = _of_target(answer, variables, cwd, timeout, rule)
        snapshot = replace(
            snapshot,
            amd=read_amd(variables),
            tpu=read_tpu(tpu or TpuSettings()),
            nvidia=nvidia.read_nvidia(driver_probe.outcome() if driver_probe else None, variables, timeout),
        )
    if use_network:
        snapshot = replace(snapshot, tpu=contact_tpu(snapshot, variables, timeout))
    machine = Machine(
        snapshot.interpreter.executable,
        snapshot.loader,
        variables,
        search_path=[entry.folder for entry in snapshot.interpreter.path],
        importers=[build.framework for build in snapshot.builds],
        architecture=snapshot.host.machine,
        timeout=timeout,
    )
    return snapshot, Files(snapshot.lookups, machine)


def variables_for(target: str | None) -> dict[str, str]:
    """Ours; and for R, with what it adds at start-up. HOME is filled in, as Python finds the user's site without it."""
    home = {"HOME": portable(path)} if (path := os.path.expanduser("~")) != "~" else {}
    variables = home | dict(os.environ)
    return with_renviron(variables) if target == RETICULATE else variables


def _of_target(
    answer: Mapping[str, Any], variables: Mapping[str, str], cwd: str, timeout: float | None, rule: str
) -> Snapshot:
    interpreter = replace(python.describe(answer, variables, cwd), chosen_by=rule)
    program = read_elf(interpreter.executable)
    has_glibc = answer["libc"].startswith("glibc") and program.interpreter
    loader = read_loader(interpreter.executable, program, timeout) if has_glibc else None
    host = read_host(answer, interpreter, loader, variables, cwd)
    folders = [entry.folder for entry in interpreter.path]
    builds = [build for framework in FRAMEWORKS for folder in folders if (build := framework.read_build(folder))]
    absent = [f.name for f in FRAMEWORKS if all(build.framework != f.name for build in builds)]
    return Snapshot(
        format=FORMAT,
        envcheck=__version__,
        host=with_macos(host, variables, timeout) if host.system == "Darwin" else host,
        variables=listed_variables(variables),
        interpreter=interpreter,
        distributions=find_distributions(folders),
        builds=builds,
        elsewhere={name: _installed_elsewhere(name, interpreter, variables, cwd) for name in absent},
        loader=loader,
        cuda_folders=find_cuda_folders(interpreter, loader, variables, cwd) if loader else [],
        dll_folders=find_dll_folders(interpreter.prefix, variables) if host.system == "Windows" else [],
        plugins=find_plugins(interpreter, variables),
    )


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
