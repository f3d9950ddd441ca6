"""What envcheck must know of a framework, beyond its profiles."""

import os
import re
from collections.abc import Callable, Mapping

from msgspec import Struct

from envcheck.snapshot.facts import Build


class Framework(Struct, frozen=True):
    name: str  # its import name, and the start of its profiles' names
    title: str
    distributions: Mapping[str, str]  # each name that it is published under: the device that the name asks for
    read_build: Callable[[str], Build | None]  # a collector, given a `sys.path` folder
    ordinary_use: str  # Python that fails unless the framework works
    devices: Mapping[str, str]  # device: an expression that lists them after that; absent where listing would claim it
    trial: str  # the file in collect/probes/ that --deep runs


def assigned(source: str, name: str) -> str:
    """The string that a module's text assigns to a name, with or without an annotation; empty for None."""
    found = re.search(rf"^{name} *(?::[^=\n]*)?= *['\"]([^'\"\n]*)", source, re.M)
    return found[1] if found else ""


def has_rocm_wheels(location: str) -> bool:
    """AMD's newer builds take ROCm from wheels, and load it by path."""
    return os.path.isdir(f"{location}/_rocm_sdk_core")
