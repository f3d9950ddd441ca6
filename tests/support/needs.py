"""What a test needs of the machine. Without it the test is skipped; in CI it fails, so that no gap goes unseen."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

_IS_ROOT = os.geteuid() == 0  # now, since hiding CUDA can make any user root of a namespace


def need(holds, what):
    if not holds:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return holds


def program(name):
    return need(shutil.which(name, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"), name)


@cache
def _has_namespaces():
    return _IS_ROOT and subprocess.run(["unshare", "-mn", "true"], capture_output=True).returncode == 0


def namespaces():
    need(shutil.which("unshare") and _has_namespaces(), "root, for mount and network namespaces")


def optional(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def python(version):
    """From pyenv or PATH. Old Pythons are optional even in CI."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = sorted(pyenv.glob(f"versions/{version}.*/bin/python"))
    path = str(found[-1]) if found else shutil.which(f"python{version}")
    if not path or subprocess.run([path, "-c", ""], capture_output=True).returncode:
        pytest.skip(f"needs Python {version}")
    return path
