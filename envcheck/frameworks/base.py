"""What envcheck must know of a framework, beyond its profiles."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from envcheck.snapshot.facts import Build


class Framework(Struct, frozen=True):
    name: str  # its import name, and the start of its profiles' names
    title: str
    distributions: Mapping[str, str]  # each name that it is published under: the device that the name asks for
    read_build: Callable[[str], Build | None]  # a collector, given a `sys.path` folder
    ordinary_use: str  # Python that fails unless the framework works
    devices: Mapping[
        str, str
    ]  # device: a Python expression that lists them, after `ordinary_use`. Not where that claims it
    trial: str  # the file in collect/probes/ that --deep runs
