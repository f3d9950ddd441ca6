"""A folder of packages, for a Python and a platform that need not be here."""

import os
import platform as this_platform
import re
import sys
from collections import Counter

from envcheck import __version__
from envcheck.collect.disk import paths_in, portable, read_text
from envcheck.collect.distributions import find_distributions
from envcheck.collect.interpreter import markers
from envcheck.collect.machine import Machine
from envcheck.collect.macho import read_macho
from envcheck.collect.plugins import find_plugins
from envcheck.errors import UserError
from envcheck.frameworks import FRAMEWORKS
from envcheck.snapshot.facts import FORMAT, Host, Interpreter, PathEntry, Snapshot
from envcheck.snapshot.files import Files

_OLD_MANYLINUX = {"1": "2.5", "2010": "2.12", "2014": "2.17"}
_WINDOWS = {"win_amd64": "AMD64", "win_arm64": "ARM64", "win32": "x86"}
_SYS_PLATFORMS = {"Linux": "linux", "Darwin": "darwin", "Windows": "win32"}


def survey_folder(given: str, python_version: str | None, platform: str | None) -> tuple[Snapshot, Files]:
    """What is not given is taken from the tags of the folder's wheels, and failing that from this machine."""
    folder, cwd = portable(os.path.abspath(os.path.expanduser(given))), portable(os.getcwd())
    if not (given and os.path.isdir(folder) and os.access(folder, os.R_OK)):
        raise UserError(f"--path: {given} is not a folder that can be read")
    wheels = "".join(read_text(f"{path}/WHEEL") for path in paths_in(folder) if path.endswith(".dist-info"))
    pythons = Counter(re.findall(r"^Tag: \S+-cp(\d)(\d+)[a-z]*-", wheels, re.M))
    platforms = Counter(re.findall(r"^Tag: \S+-\S+-(?!any|\S*universal)(\w+)", wheels, re.M))
    if python_version is None:
        python_version = ".".join(pythons.most_common(1)[0][0]) if pythons else this_platform.python_version()
    if not (release := re.fullmatch(r"([23])\.?(\d{1,2})(\.\d+)?", python_version)):
        raise UserError(f"--python-version: {python_version} is not a version such as 3.11")
    if platform is not None:
        host = _host(platform, cwd)
    else:  # a wheel's tag is the oldest system that it runs on, which says nothing of the real one
        inferred = _host(platforms.most_common(1)[0][0], cwd) if platforms else None
        system, machine = (inferred.system, inferred.machine) if inferred else this_platform.uname()[::4]
        if system == "Darwin":  # Apple's arm64 wheels say x86_64 in their tags
            libraries = [path for package in paths_in(folder, "tensorflow") for path in paths_in(package, "lib")]
            machine = next(filter(None, (read_macho(path, "arm64").architecture for path in libraries)), machine)
        host = Host(system, machine, cwd, apple_silicon=(system, machine) == ("Darwin", "arm64"), absent=True)
    version = f"{release[1]}.{release[2]}{release[3] or ''}"
    described = {"implementation": "cpython", "implementation_version": version, "version": version, "release": ""}
    described |= {"os_name": "nt" if host.system == "Windows" else "posix", "system": host.system}
    described |= {"machine": host.machine, "platform": _SYS_PLATFORMS.get(host.system, host.system.lower())}
    interpreter = Interpreter(
        executable="python",
        version=version,
        prefix=folder,
        kind="folder",
        site_packages=folder,
        path=[PathEntry(folder, "site")],
        markers=markers(described),
        tag=f"cp{release[1]}{release[2]}",
        bits=32 if host.machine in ("x86", "i686", "armv7l") else 64,
    )
    snapshot = Snapshot(
        format=FORMAT,
        envcheck=__version__,
        host=host,
        interpreter=interpreter,
        distributions=find_distributions([folder]),
        builds=[build for framework in FRAMEWORKS if (build := framework.read_build(folder))],
        plugins=find_plugins(interpreter, {}),
    )
    importers = [build.framework for build in snapshot.builds]
    source = Machine(sys.executable, None, {}, search_path=[folder], importers=importers, architecture=host.machine)
    return snapshot, Files(snapshot.lookups, source)


def _host(tag: str, cwd: str) -> Host:
    if mac := re.fullmatch(r"macosx_(\d+)_(\d+)_(arm64|x86_64)", tag):
        version = f"{mac[1]}.{mac[2]}"
        return Host(
            "Darwin", mac[3], cwd, f"macOS {version}", os_version=version, apple_silicon=mac[3] == "arm64", absent=True
        )
    if linux := re.fullmatch(r"(many|musl|)linux(?:_(\d+_\d+)|(1|2010|2014))?_([a-z]\w+)", tag):
        glibc = linux[2].replace("_", ".") if linux[2] else _OLD_MANYLINUX.get(linux[3], "")
        return Host(
            "Linux", linux[4], cwd, libc="musl" if linux[1] == "musl" else glibc and f"glibc {glibc}", absent=True
        )
    if tag in _WINDOWS:
        return Host("Windows", _WINDOWS[tag], cwd, absent=True)
    raise UserError(
        f"--platform: {tag} is not a wheel tag such as macosx_14_0_arm64, manylinux_2_28_x86_64 or win_amd64"
    )
