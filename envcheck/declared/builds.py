"""Builds other than PyPI's, which a file chooses with a local version or an index: torch==2.5.1+cu121."""

import re
from collections.abc import Iterable
from functools import cache

from envcheck.declared.candidates import Candidate

PYTORCH_BUILD = re.compile(r"cpu|cu[0-9]+|rocm[0-9.]+|xpu")
_OF_A_BUILD = re.compile(r"nvidia-|cuda-|triton", re.I)


def build_at(url: str) -> str:
    """PyTorch and its mirrors keep each build in an index of its own, such as /whl/cu121."""
    found = re.search(rf"/(?:whl|pytorch-wheels)/(?:nightly/|test/)?({PYTORCH_BUILD.pattern})(?:/|$)", url)
    return found[1] if found else ""


def local_version(specifiers: Iterable[str]) -> str:
    """What follows the + in a pin."""
    pins = (clause for specifier in specifiers for clause in specifier.split(",") if clause.startswith("=="))
    return next((pin.partition("+")[2] for pin in pins if "+" in pin), "")


def index_build(name: str, indexes: Iterable[str], system: str) -> str:
    """Even as extra ones, PyTorch's indexes outrank PyPI, since a local version is the higher. A Mac has one build."""
    return max(map(build_at, indexes), default="") if name.startswith("torch") and system != "Darwin" else ""


@cache
def as_built(candidate: Candidate, build: str) -> Candidate:
    """The index has the requirements of PyPI's build. Those on GPU libraries do not hold for another."""
    if not (build and candidate.requires):
        return candidate
    return candidate._replace(requires=tuple(r for r in candidate.requires if "extra" in r or not _OF_A_BUILD.match(r)))
