import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import fake, isolation, needs

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    """A PATH with only what a fix script may use, so that this machine's conda, uv or ptxas play no part."""
    folder = tmp_path_factory.mktemp("tools")
    for name in ("sh", "cat", "env", "ln", "ls", "mkdir", "mv", "rm", "sleep", "touch"):
        Path(folder, name).symlink_to(shutil.which(name))
    return folder


@pytest.fixture(scope="session")
def no_cuda(tmp_path_factory):
    isolation.isolate(tmp_path_factory.mktemp("isolation"))
    if isolation.cuda_is_visible():
        pytest.skip("needs a machine with no NVIDIA driver, and no CUDA in the system's folders")


@pytest.fixture
def env(tmp_path, tools, no_cuda):
    needs.program("gcc")
    return fake.Environment(tmp_path, tools)


@pytest.fixture
def loopback_only():
    """TPU clients reach for Google's services by default; in here there is nothing to reach but loopback."""
    needs.namespaces()
    with isolation.own_network():
        yield


@pytest.fixture
def gpu_env(env):
    """A healthy GPU machine, with CUDA from wheels."""
    return env.stock().install(*fake.nvidia_wheels().values()).plug_in_gpu()
