"""Metal, as the registry sees it."""

from envcheck.checks.base import Accelerator, Check
from envcheck.metal.mac import check_container, check_hardware
from envcheck.metal.plugin import APPLE, OTHERS, best_plugin, check_gaps, check_plugin, check_presence, equip

_SOUND = ("metal.hardware", "platform.rosetta", "python.version")

METAL = Accelerator(
    name="metal",
    noun="GPU",
    offered=lambda snapshot, _: snapshot.host.apple_silicon,
    implied=lambda packages: any(name in packages.copies for name in (APPLE, *OTHERS)),
    describe=lambda snapshot: (
        ", ".join(filter(None, (snapshot.host.cpu, snapshot.host.name))) * (snapshot.host.system == "Darwin")
    ),
    checks=(
        Check("metal.hardware", check_hardware, decides="device"),
        Check("metal.plugin", check_plugin, after=_SOUND, decides="import"),
        Check("metal.presence", check_presence, after=(*_SOUND, "metal.plugin"), decides="device"),
        Check("metal.gaps", check_gaps, after=(*_SOUND, "metal.plugin", "metal.presence")),
    ),
    idle_checks=(
        Check("metal.plugin", check_plugin, after=("python.version",), decides="import", systems=("Darwin",)),
        Check("metal.container", check_container),
    ),
    suits=lambda case, profile: case.host.apple_silicon and best_plugin(case, profile) is not None,
    equip=equip,
    platform="darwin-arm64",
    is_built_in=True,
)
