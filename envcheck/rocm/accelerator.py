"""ROCm's checks, and its entry in the registry. Its builds come from AMD's own index, so repairs are mostly advice."""

from collections.abc import Iterator

from envcheck.case import Case
from envcheck.checks.base import Accelerator, CannotTell, Check, Problem
from envcheck.cuda.gpus import select
from envcheck.fix.actions import Action, Variable, changed_variables
from envcheck.native import describe, entry_path, start
from envcheck.packages import Packages
from envcheck.rocm.names import is_rocm_library
from envcheck.snapshot.facts import Gpu, Snapshot
from envcheck.text import listing
from envcheck.versions import dotted, numbers

_FROM_AMD = "install the tensorflow-rocm that AMD's index has for this version of ROCm"


def _offered(snapshot: Snapshot, packages: Packages) -> bool:
    """Any laptop with AMD graphics has /dev/kfd, so it takes a sign of ROCm as well."""
    amd = snapshot.amd
    has_build = any(build.rocm for build in snapshot.builds)
    return ("/dev/kfd" in amd.nodes and (has_build or bool(amd.installs))) or (has_build and bool(amd.cards))


def _check_build(case: Case) -> Iterator[Problem]:
    if not case.build.rocm and case.framework.distributions.get(case.distribution.name) != "rocm":
        message = f"{case.distribution.label} was built without ROCm"
        yield Problem("rocm.cpu-only-build", "error", message, effect="device", advice=[_FROM_AMD], deliberate=True)


def _check_driver(case: Case) -> Iterator[Problem]:
    amd = case.snapshot.amd
    renderers = {node: allowed for node, allowed in amd.nodes.items() if "render" in node}
    if "/dev/kfd" not in amd.nodes or not renderers:
        code, advice = "driver.not-loaded", "install and load the amdgpu kernel module"
        if case.host.container:
            code, advice = "driver.container-no-gpu", "start the container with --device /dev/kfd --device /dev/dri"
        absent = "/dev/dri/renderD*" if "/dev/kfd" in amd.nodes else "/dev/kfd"
        yield Problem(
            code,
            "error",
            f"AMD's compute driver is not available: there is no {absent}",
            effect="device",
            advice=[advice],
        )
    elif not amd.nodes["/dev/kfd"] or not any(renderers.values()):
        message = f"This user may not open {listing(node for node, allowed in amd.nodes.items() if not allowed)}"
        advice = "join the groups `render` and `video`, and log in again (a container: --group-add)"
        yield Problem("driver.no-permission", "error", message, effect="device", advice=[advice])
    else:
        yield from _visibility(case)


def _visibility(case: Case) -> Iterator[Problem]:
    gpus = [Gpu(target) for target in case.snapshot.amd.targets]
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):  # each picks from what the one before leaves
        value = case.variables.get(name)
        if gpus and value and "GPU-" not in value and not (gpus := select(gpus, value)):
            message, advice = f"{name}={value} hides every GPU", ["unset it, or give it indices"]
            yield Problem(
                "driver.no-visible-device", "error", message, effect="device", advice=advice, deliberate=value == "-1"
            )


def _check_version(case: Case) -> Iterator[Problem]:
    built, installs = case.build.rocm_version, case.snapshot.amd.installs
    if case.host.absent or not built:
        raise CannotTell("it depends on the absent machine" if built else "the build does not say which ROCm it is for")
    if not installs:  # distributions put ROCm in the system's folders; the libraries' check sees whether it is there
        raise CannotTell("there is no ROCm under /opt or ROCM_PATH")
    if built not in installs.values():
        same_major = any(dotted(version, 1) == dotted(built, 1) for version in installs.values())
        yield Problem(
            "rocm.version-mismatch",
            "warning" if same_major else "error",
            f"{case.distribution.label} was built for ROCm {built}, and this machine has {listing(installs.values())}",
            effect="" if same_major else "import" if _import_failure(case, []) else "device",
            advice=[_FROM_AMD],
        )


def _import_failure(case: Case, actions: list[Action]) -> str:
    entry = start(case, case.files, changed_variables(case.variables, actions), entry_path(case)).entry
    return describe(entry.failure) if entry and entry.failure and is_rocm_library(entry.failure.name) else ""


def _check_libraries(case: Case) -> Iterator[Problem]:
    def repair() -> list[Action]:
        installs = case.snapshot.amd.installs
        for root in sorted(
            installs, key=lambda root: (installs[root] == case.build.rocm_version, numbers(installs[root]))
        )[::-1]:
            actions: list[Action] = [
                Variable(f"put {root}/lib first on LD_LIBRARY_PATH", "LD_LIBRARY_PATH", "prepend", f"{root}/lib")
            ]
            if not _import_failure(case, actions):
                return actions
        return []

    if why := _import_failure(case, []):
        advice = [f"install ROCm {case.build.rocm_version}".strip()]
        yield Problem(
            "rocm.missing-library",
            "error",
            f"{case.label} cannot be loaded: {why}",
            (),
            "import",
            repair,
            otherwise=advice,
        )


ROCM = Accelerator(
    name="rocm",
    noun="GPU",
    offered=_offered,
    implied=lambda packages: False,  # the name tensorflow-rocm says it
    describe=lambda snapshot: ", ".join(
        [*snapshot.amd.targets, *(f"ROCm {v}" for v in snapshot.amd.installs.values())]
    ),
    checks=(
        Check("rocm.build", _check_build, decides="device"),
        Check("rocm.driver", _check_driver, after=("rocm.build",), decides="device", needs_hardware=True),
        Check("rocm.version", _check_version, after=("rocm.build",)),
        Check("rocm.libraries", _check_libraries, after=("rocm.build", "rocm.version"), decides="device"),
    ),
    suits=lambda case, profile: True,
    equip=lambda case, target: None,  # PyPI has no build for a current ROCm
    nodes=("/dev/kfd",),
    links=is_rocm_library,
)
