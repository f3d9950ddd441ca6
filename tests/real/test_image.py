"""Builds docs/Dockerfile with buildah, on a base image made by debootstrap."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.real.stacks import HOME, run
from tests.support import needs
from tests.support.compiling import compile_driver

ROOT = Path(__file__).parents[2]
PREFLIGHT = "RUN envcheck run --build --require cuda"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"

pytestmark = [pytest.mark.real, pytest.mark.full]


def base_files():
    root = HOME / "debian"
    if not (root / ".built").exists():
        shutil.rmtree(root, ignore_errors=True)
        HOME.mkdir(parents=True, exist_ok=True)
        packages = "--include=python3,python3-venv,ca-certificates"
        run(needs.program("debootstrap"), "--variant=minbase", packages, "bookworm", root, stdout=subprocess.DEVNULL)
        (root / ".built").touch()
    return root


@pytest.fixture
def buildah():
    needs.namespaces()
    base = base_files()
    with tempfile.TemporaryDirectory(dir=HOME) as storage:

        def call(*words, check=True):
            command = [needs.program("buildah"), "--root", f"{storage}/root", "--runroot", f"{storage}/run"]
            command = ["unshare", "-m", *command, "--storage-driver", "overlay", *map(str, words)]
            done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            assert not (check and done.returncode), done.stdout[-4000:]
            return done

        call("from", "--name", "base", "scratch")
        call("add", "base", base, "/")
        call("add", "base", CERTIFICATES, CERTIFICATES)  # trust what this machine trusts
        call("config", "--env", f"PIP_CERT={CERTIFICATES}", "--env", "PATH=/usr/local/bin:/usr/bin:/usr/sbin", "base")
        call("commit", "--rm", "base", "localhost/base")
        yield call


def build(buildah, tmp_path, tensorflow, flags=""):
    text = (ROOT / "docs/Dockerfile").read_text()
    assert PREFLIGHT in text
    (tmp_path / "Dockerfile").write_text(text.replace(PREFLIGHT, PREFLIGHT + flags))
    arguments = ["--build-arg", "BASE=localhost/base", "--build-arg", f"TENSORFLOW={tensorflow}"]
    options = ["--isolation", "chroot", "--pull-never", "-t", "localhost/app", "-f", tmp_path / "Dockerfile"]
    return buildah("build", *options, *arguments, ".", check=False)


def run_on_a_gpu(buildah, tmp_path):
    """As NVIDIA's runtime does: mount the driver's libraries, and start CMD with no shell."""
    driver = compile_driver(tmp_path / "driver")
    mounts = [f"--volume={file.resolve()}:/usr/lib/x86_64-linux-gnu/{file.name}:ro" for file in driver.glob("*.so.1")]
    command = json.loads(buildah("inspect", "--type", "image", "localhost/app").stdout)["OCIv1"]["config"]["Cmd"]
    buildah("from", "--pull-never", "--name", "app", "localhost/app")
    return buildah("run", "--isolation", "chroot", *mounts, "app", "--", *command).stdout


def test_broken_image_fails_and_apply_repairs_it(buildah, tmp_path):
    failed = build(buildah, tmp_path, "2.16.1")
    assert failed.returncode
    assert all(words in failed.stdout for words in ("error[cuda.missing-library]", "run link_libraries")), failed.stdout
    repaired = build(buildah, tmp_path, "2.16.1", " --apply")
    assert repaired.returncode == 0, repaired.stdout[-4000:]
    assert "GPU:0" in run_on_a_gpu(buildah, tmp_path)


def test_healthy_image_passes_with_no_gpu(buildah, tmp_path):
    done = build(buildah, tmp_path, "2.19.1")
    assert done.returncode == 0 and "has all that it needs for the GPU" in done.stdout, done.stdout[-4000:]
    assert "GPU:0" in run_on_a_gpu(buildah, tmp_path)
