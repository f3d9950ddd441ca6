"""The registry of frameworks. Adding one is a module here, a line below, and its profiles."""

from envcheck.frameworks.base import Framework
from envcheck.frameworks.tensorflow import TENSORFLOW

FRAMEWORKS: tuple[Framework, ...] = (TENSORFLOW,)
