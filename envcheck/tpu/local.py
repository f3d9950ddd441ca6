"""A TPU VM: its chips, who holds them, and the runtime library."""

from collections.abc import Iterator

from envcheck.case import Case
from envcheck.checks.base import Problem
from envcheck.fix.actions import Install
from envcheck.fix.release import install_release
from envcheck.packages import satisfies
from envcheck.text import listing
from envcheck.tpu.settings import resolution

_LIBRARY_VARIABLES = ("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", "TPU_LIBRARY_PATH")
_SYSTEM_COPIES = ("/lib/libtpu.so", "/usr/lib/libtpu.so")  # where Google's TensorFlow images keep it


def is_local(case: Case) -> bool:
    return case.once(resolution).kind in ("local", "nothing")


def check_chips(case: Case) -> Iterator[Problem]:
    tpu = case.snapshot.tpu
    if not is_local(case):
        return
    if not tpu.chips:
        advice = ["run on the TPU VM itself, or name the TPU"]
        yield Problem(
            "tpu.not-found",
            "error",
            "The TPU is `local`, but this machine has no TPU chip",
            effect="device",
            advice=advice,
        )
    elif absent := [chip.node for chip in tpu.chips if chip.node and chip.node not in tpu.nodes]:
        way = "pass the devices to the container, as with --privileged" if case.host.container else "recreate the VM"
        message = f"This machine has TPU chips, but not {listing(absent)}"
        certain = not tpu.nodes  # a container may rightly be given only some
        yield Problem(
            "tpu.not-found",
            "error" if certain else "warning",
            message,
            effect="device" if certain else "",
            advice=[way],
        )
    elif denied := [node for node, allowed in tpu.nodes.items() if not allowed]:
        advice = ["give this user read and write access to them"]
        yield Problem(
            "tpu.no-permission", "error", f"This user may not open {listing(denied)}", effect="device", advice=advice
        )


def check_holders(case: Case) -> Iterator[Problem]:
    tpu, variables = case.snapshot.tpu, case.variables
    if not is_local(case):
        return
    bounds = variables.get("TPU_CHIPS_PER_PROCESS_BOUNDS") or variables.get("TPU_CHIPS_PER_HOST_BOUNDS")
    shares = bounds not in (None, "", "2,2,1") or variables.get("ALLOW_MULTIPLE_LIBTPU_LOAD", "").lower() in (
        "1",
        "true",
    )
    if variables.get("TPU_LOAD_LIBRARY") == "0":
        message = "TPU_LOAD_LIBRARY=0 keeps libtpu from loading, which suits only the client of a pod"
        yield Problem("tpu.ignored-setting", "warning", message, advice=["unset it, or name the pod in TPU_NAME"])
    if tpu.holders:
        who = listing(f"{name} (process {pid})" for pid, name in tpu.holders.items())
        advice = ["end that process, or wait for it; removing /tmp/libtpu_lockfile would not free the chips"]
        yield Problem(
            "tpu.in-use",
            "warning" if shares else "error",
            f"The TPU is held by {who}",
            effect="" if shares else "device",
            advice=advice,
        )
    elif tpu.lock_denied and not shares and variables.get("TPU_LOAD_LIBRARY") != "1":
        advice = ["run envcheck as root to see who holds the chips; only if nobody does, remove the file"]
        yield Problem(
            "tpu.in-use", "error", "/tmp/libtpu_lockfile belongs to another user", effect="device", advice=advice
        )


def check_runtime(case: Case) -> Iterator[Problem]:
    if not is_local(case) or not (case.snapshot.tpu.chips or case.is_offsite):
        return
    name = case.profile.tpu.runtime
    need = next((need for need in case.packages.needs(case.distribution) if need.name == name), None)
    runtime = case.packages.get(name)
    if need and runtime and not satisfies(runtime.version, need.specifier):
        yield Problem(
            "tpu.version-mismatch",
            "error",
            f"{case.distribution.label} needs {need}, but {runtime.version} is installed",
            [
                f"{jax.label} is here too, and shares this one libtpu"
                for jax in filter(None, [case.packages.get("jax")])
            ],
            "compute",
            repair=lambda: [Install(f"install {need}", (str(need),))],
        )
    given = [path for variable in _LIBRARY_VARIABLES if (path := case.variables.get(variable, "")).startswith("/")]
    own_copy = not case.host.absent and any(map(case.files.is_file, [*given, *_SYSTEM_COPIES]))
    if not own_copy and not (need and runtime):
        yield Problem(
            "tpu.not-found",
            "error",
            f"{case.distribution.label} " + (f"needs {need}, which is not installed" if need else "has no TPU runtime"),
            effect="device",
            repair=lambda: (
                [Install(f"install {need}", (str(need),))] if need else install_release(case, case.accelerator)
            ),
            replaces=need is None,
            otherwise=["install tensorflow-tpu, on a Python that it has a wheel for"],
        )
