"""CUDA, as the registry sees it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from envcheck.case import Case
from envcheck.catalog.schema import Profile
from envcheck.checks.base import Accelerator, Check, Problem, Target
from envcheck.cuda import windows
from envcheck.cuda.builds import PLATFORMS, check_architecture, check_build, has_cuda, state_needs
from envcheck.cuda.compiler import check_compiler
from envcheck.cuda.driver import check_driver, has_nodes, no_driver
from envcheck.cuda.driver_version import check_driver_version, driver_floor, driver_version, is_too_old
from envcheck.cuda.gpus import capabilities, fit
from envcheck.cuda.libraries import check_libraries
from envcheck.cuda.loading import planned_scene
from envcheck.cuda.names import DRIVER, is_nvidia_library
from envcheck.cuda.needs import release_needs
from envcheck.cuda.repair import repair_libraries
from envcheck.cuda.visibility import check_visibility
from envcheck.fix.actions import Action, Install
from envcheck.packages import Packages
from envcheck.snapshot.facts import Snapshot

_LINUX, _WINDOWS = ("Linux",), ("Windows",)


def _has_wheels(packages: Packages) -> bool:
    return any(name.startswith(("nvidia-cuda-runtime", "nvidia-cudnn", "nvidia-cublas")) for name in packages.copies)


def _offered(snapshot: Snapshot, packages: Packages) -> bool:
    nvidia, answer = snapshot.nvidia, snapshot.nvidia.answer
    has_library = any(DRIVER in f.libraries and "compat" not in f.folder for f in snapshot.cuda_folders)
    if (answer and answer.gpus) or any(windows.DRIVER_DLL in folder.libraries for folder in snapshot.dll_folders):
        return True
    if has_nodes(snapshot):  # WSL has /dev/dxg for any maker's GPU
        return "/dev/nvidiactl" in nvidia.nodes or has_library
    if has_library and nvidia.cards:  # installed, though it may not be running
        return True
    if snapshot.host.container:  # every container on a GPU host sees the host's module, even one meant for the CPU
        return bool(nvidia.module_version) and (bool(snapshot.cuda_folders) or _has_wheels(packages))
    return bool(nvidia.module_version)


def _describe(snapshot: Snapshot) -> str:
    counts = Counter(
        gpu.name for gpu in snapshot.nvidia.gpus or (snapshot.nvidia.answer.gpus if snapshot.nvidia.answer else [])
    )
    words = [name if count == 1 else f"{count} x {name}" for name, count in counts.items()]
    return ", ".join([*words, *[f"driver {driver_version(snapshot)}"] * bool(driver_version(snapshot))])


def _check_idle_card(case: Case) -> Iterator[Problem]:
    nvidia = case.snapshot.nvidia
    if (nvidia.cards or nvidia.module_version) and not (case.options.device or case.is_offsite) and has_cuda(case):
        problem = no_driver(case)
        yield replace(problem, severity="warning", effect="", message=f"{problem.message}, so an NVIDIA card is idle")


def _suits(case: Case, profile: Profile) -> bool:
    needs = release_needs(profile)
    if (
        case.host.platform not in PLATFORMS
        or not needs.cuda
        or (case.host.system == "Windows" and not needs.rules.on_windows)
    ):
        return False
    if case.is_offsite:
        return True
    fits = [fit(needs, capability) for capability in capabilities(case.snapshot)]
    works = not fits or "runs" in fits or "compiled-at-start" in fits
    return works and not is_too_old(case.snapshot, *driver_floor(needs))


def _equip(case: Case, target: Target) -> Sequence[Action] | None:
    if case.host.system == "Windows":
        return windows.equip(case, target)
    if case.host.absent:  # what the machine has is unknown, so bring the build's own wheels if it names any
        rules, name = target.profile.cuda, target.profile.release.distributions["cuda"]
        whole = Install("install CUDA and cuDNN from NVIDIA's wheels", (f"{name}[{rules.extra}]=={target.version}",))
        return [whole] if rules.extra and not rules.broken_extras else []
    return repair_libraries(case, planned_scene(case, target))


CUDA = Accelerator(
    name="cuda",
    noun="GPU",
    offered=_offered,
    implied=_has_wheels,
    describe=_describe,
    checks=(
        Check("cuda.build", check_build, decides="device"),
        Check("cuda.driver", check_driver, after=("cuda.build",), decides="device", systems=_LINUX),
        Check("cuda.driver", windows.check_driver, ("cuda.build",), "device", needs_hardware=True, systems=_WINDOWS),
        Check("cuda.visibility", check_visibility, after=("cuda.build",), decides="device"),
        Check("cuda.driver-version", check_driver_version, after=("cuda.build", "cuda.driver"), needs_hardware=True),
        Check(
            "cuda.architecture",
            check_architecture,
            after=("cuda.build", "cuda.driver", "cuda.visibility"),
            needs_hardware=True,
        ),
        Check("cuda.libraries", check_libraries, after=("cuda.build",), decides="device", systems=_LINUX),
        Check("cuda.libraries", windows.check_dlls, after=("cuda.build",), decides="device", systems=_WINDOWS),
        Check(
            "cuda.compiler",
            check_compiler,
            after=("cuda.build", "cuda.driver", "cuda.visibility", "cuda.libraries"),
            systems=_LINUX,
        ),
        Check("cuda.run-time-needs", state_needs),
    ),
    idle_checks=(Check("cuda.idle-card", _check_idle_card),),
    suits=_suits,
    equip=_equip,
    nodes=("/dev/nvidiactl", "/dev/dxg"),
    links=is_nvidia_library,
)
