"""Cloud TPUs, as the registry sees them."""

from collections import Counter

from envcheck.case import Case
from envcheck.catalog.schema import Profile
from envcheck.checks.base import Accelerator, Check
from envcheck.snapshot.facts import Snapshot
from envcheck.text import counted
from envcheck.tpu.local import check_chips, check_holders, check_runtime, is_local
from envcheck.tpu.remote import check_node, check_workers
from envcheck.tpu.resolver import is_configured
from envcheck.tpu.settings import check_client, check_leftovers, check_settings


def _describe(snapshot: Snapshot) -> str:
    tpu = snapshot.tpu
    words = [f"{count} x TPU {kind}" for kind, count in Counter(chip.kind for chip in tpu.chips).items()]
    if tpu.contact and (answering := [worker for worker in tpu.contact.workers if "TPU" in worker.devices]):
        cores = sum(worker.devices.count("TPU") for worker in answering)
        words.append(f"{counted(cores, 'TPU core')} on {counted(len(answering), 'worker')}")
    return ", ".join(words)


def _suits(case: Case, profile: Profile) -> bool:
    return bool(profile.release.distributions.get("tpu")) and (profile.tpu.ships_runtime or not is_local(case))


TPU = Accelerator(
    name="tpu",
    noun="TPU",
    offered=lambda snapshot, _: is_configured(snapshot) or bool(snapshot.tpu.chips),
    implied=lambda packages: False,  # libtpu alone may be JAX's
    describe=_describe,
    checks=(
        Check("tpu.settings", check_settings, decides="device"),
        Check("tpu.client", check_client, decides="device"),
        Check("tpu.node", check_node, after=("tpu.settings",), decides="device", needs_hardware=True),
        Check("tpu.workers", check_workers, after=("tpu.settings", "tpu.node"), decides="device", needs_hardware=True),
        Check("tpu.chips", check_chips, after=("tpu.settings",), decides="device", needs_hardware=True),
        Check("tpu.holders", check_holders, after=("tpu.settings", "tpu.chips"), needs_hardware=True),
        Check("tpu.runtime", check_runtime, after=("tpu.settings",), decides="device"),
    ),
    idle_checks=(Check("tpu.leftovers", check_leftovers),),
    suits=_suits,
    equip=lambda case, target: [],
)
