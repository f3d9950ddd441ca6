"""A container without a runtime: a read-only root of chosen folders, and a user with no rights. It needs root."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import needs

ROOT = Path(__file__).parents[2]
SYSTEM = {path: path for path in ("/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr") if os.path.exists(path)}
_ENTER = """
import json, os, sys
root, user, variables, *command = sys.argv[1:]
os.chroot(root), os.chdir("/"), os.setgroups([]), os.setgid(int(user)), os.setuid(int(user))
os.execvpe(command[0], command, json.loads(variables))
"""


def contained(command, folders, variables, *, user=10001, files=None, proc=True):
    """`folders` and the writable `files` map a path inside to one outside. There is no network."""
    needs.namespaces()
    with tempfile.TemporaryDirectory() as root:
        steps = [["mount", "-t", "tmpfs", "-o", "mode=755", "root", root]]
        for inside, outside in sorted((str(inside), outside) for inside, outside in folders.items()):
            steps += [["mkdir", "-p", root + inside], ["mount", "--bind", "-o", "ro", outside, root + inside]]
        steps += [["mkdir", "-p", f"{root}/dev", f"{root}/proc"]]
        for inside, outside in ({path: path for path in ("/dev/null", "/dev/urandom")} | (files or {})).items():
            steps += [["touch", root + inside], ["mount", "--bind", outside, root + inside]]
        steps += [["mount", "-t", "proc", "proc", f"{root}/proc"]] * proc + [["mount", "-o", "remount,ro", root]]
        steps += [["exec", sys.executable, "-I", "-c", _ENTER, root, user, json.dumps(variables), *command]]
        script = "\n".join(["umask 022", *(shlex.join(map(str, step)) for step in steps)])
        command = ["unshare", "--mount", "--net", "--pid", "--kill-child", "sh", "-ec", script]
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="surrogateescape")


def standalone(tmp_path_factory):
    """The self-contained build of this checkout, made once, under a umask that shares nothing."""
    needs.program("micromamba")
    folder = tmp_path_factory.getbasetemp() / "standalone"
    if not folder.exists():
        subprocess.run([sys.executable, ROOT / "scripts/build_standalone.py", folder], umask=0o077, check=True)
    return folder
