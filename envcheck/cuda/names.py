"""The names of NVIDIA's libraries and wheels."""

import re

DRIVER, NVML = "libcuda.so.1", "libnvidia-ml.so.1"

# Shell patterns for the toolkit's libraries. They must match neither the driver's nor libcurl and libcups.
PATTERNS = (
    "libcudart.so.*",
    "libcublas*.so.*",
    "libcufft.so.*",
    "libcurand.so.*",
    "libcusolver.so.*",
    "libcusparse.so.*",
    "libcudnn*.so.*",
    "libcupti.so.*",
    "libnccl.so.*",
    "libnvJitLink.so.*",
    "libnvrtc*.so.*",
)
_ANY_PATTERN = re.compile("|".join(PATTERNS).replace(".", r"\.").replace("*", ".*"))


def is_cuda_library(name: str) -> bool:
    return bool(_ANY_PATTERN.match(name))


def is_nvidia_library(name: str) -> bool:
    return name in (DRIVER, NVML) or is_cuda_library(name)


def stem(soname: str) -> str:
    """`libcudart.so.10.0` gives `cudart`."""
    return soname.removeprefix("lib").partition(".so")[0]


def suffix(soname: str) -> str:
    return soname.partition(".so.")[2]


def wheel_folder(name: str) -> str:
    """Where a wheel puts its files: `nvidia-cuda-runtime-cu12` gives `nvidia/cuda_runtime`."""
    return "nvidia/" + name.removeprefix("nvidia-").rpartition("-cu")[0].replace("-", "_")
