"""The environment variables that a snapshot may hold. It is made to be posted, so all others stay out."""

from collections.abc import Mapping

from envcheck.text import without_credentials

_LISTED = """
    CONDA_PREFIX CUDA_DEVICE_ORDER CUDA_HOME CUDA_PATH CUDA_ROOT CUDA_VERSION CUDA_VISIBLE_DEVICES HOME KERAS_BACKEND
    LD_LIBRARY_PATH LD_PRELOAD NVIDIA_DRIVER_CAPABILITIES NVIDIA_VISIBLE_DEVICES PATH
    PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION PYTHONHOME PYTHONNOUSERSITE PYTHONPATH PYTHONSAFEPATH PYTHONUSERBASE
    TF_USE_LEGACY_KERAS VIRTUAL_ENV XLA_FLAGS
"""
LISTED = frozenset(_LISTED.split())


def listed_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: without_credentials(variables[name]) for name in sorted(LISTED & variables.keys())}
