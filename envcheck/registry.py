"""The checks that always run, root causes first, and the accelerators."""

from envcheck.checks.base import Accelerator, Check
from envcheck.checks.installed import check_release
from envcheck.checks.integrity import check_files, check_overlaps
from envcheck.checks.native import check_native
from envcheck.checks.pins import check_bounds, check_requirements
from envcheck.checks.platform import check_cpu, check_python
from envcheck.checks.shadowing import check_shadowing
from envcheck.cuda.accelerator import CUDA

CHECKS: tuple[Check, ...] = (
    Check("profile", check_release),
    Check("platform.cpu", check_cpu, needs_hardware=True),
    Check("python.shadowing", check_shadowing, decides="import"),
    Check("python.version", check_python, decides="import"),
    Check("pins.overlaps", check_overlaps, after=("python.version",), decides="import"),
    Check("pins.files", check_files, after=("python.version", "pins.overlaps"), decides="import"),
    Check("platform.libraries", check_native, after=("python.version", "pins.overlaps", "pins.files")),
    Check("pins.bounds", check_bounds, after=("python.version",), decides="import"),
    Check("pins.requirements", check_requirements, after=("python.version",), decides="import"),
)

ACCELERATORS: tuple[Accelerator, ...] = (CUDA,)
