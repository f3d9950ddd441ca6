"""Hides this machine's own CUDA from the tests, which bring theirs; and keeps fix scripts out of its /usr/lib."""

import contextlib
import ctypes
import fcntl
import os
import re
import shutil
import socket
import struct
import subprocess
from glob import glob
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
SIOCSIFFLAGS, UP_AND_RUNNING = 0x8914, 0x41
LDCONFIG = shutil.which("ldconfig", path="/sbin:/usr/sbin")


def toolkits():
    return [
        path for path in glob("/usr/local/cuda*") + glob("/opt/cuda*") if not os.path.islink(path) and os.listdir(path)
    ]


def cuda_is_visible():
    cached = subprocess.run([LDCONFIG, "-p"], capture_output=True, text=True).stdout
    return bool(toolkits() or re.search(r"libcu(da|dart|dnn|blas)\.so", cached))


def isolate(scratch):
    """In a mount namespace of this process's own: empty the toolkits, and rebuild the loader's cache without them."""
    user, group = os.geteuid(), os.getegid()
    if user and not cuda_is_visible():
        return
    if ctypes.CDLL(None).unshare(CLONE_NEWNS | (CLONE_NEWUSER if user else 0)):
        return
    if user:
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", name).write_text(text)
    commands = [["mount", "--make-rprivate", "/"], *(["mount", "-t", "tmpfs", "none", path] for path in toolkits())]
    commands += [
        [LDCONFIG, "-X", "-i", "-C", f"{scratch}/cache"],
        ["mount", "--bind", f"{scratch}/cache", "/etc/ld.so.cache"],
    ]
    commands += [["mount", "--bind", "-o", "ro", "/usr/lib", "/usr/lib"]] * (not user)
    for command in commands:
        subprocess.run(command, check=True)


@contextlib.contextmanager
def own_network():
    """A new network namespace, for this thread and all that it starts."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outer:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
            yield
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0
