"""The registry of frameworks. Adding one is a module here, a line below, and its profiles."""

from envcheck.errors import UserError
from envcheck.frameworks.base import Framework
from envcheck.frameworks.jax import JAX
from envcheck.frameworks.tensorflow import TENSORFLOW
from envcheck.frameworks.torch import TORCH
from envcheck.text import listing

FRAMEWORKS: tuple[Framework, ...] = (TENSORFLOW, TORCH, JAX)


def framework_named(word: str) -> Framework:
    """By its import name or its title, in any case."""
    for framework in FRAMEWORKS:
        if word.lower() in (framework.name, framework.title.lower()):
            return framework
    raise UserError(f"there is no framework {word}; choose {listing((one.name for one in FRAMEWORKS), last='or')}")
