"""`envcheck profiles`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from envcheck.bounds import as_requirements, release_bounds
from envcheck.catalog.load import layers, load, release_names
from envcheck.catalog.schema import Bound, Profile
from envcheck.errors import UserError
from envcheck.fix.plan import merge_requirements
from envcheck.fix.release import version_to_install
from envcheck.packages import satisfies
from envcheck.report.output import write_lines
from envcheck.report.text import Line


def main(arguments: Namespace) -> int:
    if arguments.name is None and arguments.constraints:
        raise UserError("--constraints needs the name of a profile")
    if arguments.name is None:
        lines = _listing()
    else:
        lines = _constraints(load(arguments.name)) if arguments.constraints else _fields(arguments.name)
    write_lines(lines, sys.stdout)
    return 0


def _listing() -> Iterator[Line]:
    yield Line(f"{'name':22}{'install':25}{'Python':15}CUDA, cuDNN", "bold")
    for profile in map(load, release_names()):
        for device, distribution in profile.release.distributions.items():
            cuda = f"{profile.cuda.version}, {profile.cuda.cudnn}" if device == "cuda" else ""
            name, pin = f"{profile.name}-{device}", f"{distribution}=={profile.release.latest}"
            row = f"{name:22}{pin:25}{profile.release.python:15}{cuda}"
            yield Line(text=row.rstrip(), hang=None)
    yield Line(text="Without its device, a name holds the environment to the release alone.")


def _constraints(profile: Profile) -> Iterator[Line]:
    version, published = version_to_install(profile), profile.release.distributions
    names = [published[profile.device]] if profile.device else dict.fromkeys(published.values())
    bounds = [
        bound
        for bound in release_bounds(profile, version, "", {})
        if bound.allow and not bound.when and not bound.python
    ]
    yield Line(text=f"# {profile.name}, for Python {profile.release.python}", hang=None)
    for requirement in merge_requirements([*(f"{name}=={version}" for name in names), *as_requirements(bounds)]):
        yield Line(text=requirement, hang=None)


def _fields(name: str) -> Iterator[Line]:
    """Each fact, under the source given by the file that it comes from."""
    profile = load(name)
    facts: dict[str, dict[str, tuple[Any, str]]] = {}
    for layer in layers(name):
        for table, key, value, source in _flatten(layer, "", ""):
            facts.setdefault(table, {})[key] = (value, source)
    yield Line(profile.name, "bold", f": {profile.summary}" if profile.summary else "")
    if profile.device:
        yield Line(text=f"device = {profile.device}")
    bounds = profile.bounds.items()
    idle = {f"bounds.{key}" for key, bound in bounds if not _is_in_force(profile, bound)}
    for table, fields in facts.items():
        if table and table not in idle and not (profile.device == "cpu" and table.startswith("cuda")):
            yield Line()
            yield Line(f"[{table}]", "bold")
            for source in dict.fromkeys(source for _, source in fields.values()):
                yield from [Line("# ", "dim", source, 2)] * bool(source)
                yield from (
                    Line(text=f"{key} = {json.dumps(v, ensure_ascii=False)}", hang=4)
                    for key, (v, s) in fields.items()
                    if s == source
                )


def _is_in_force(profile: Profile, bound: Bound) -> bool:
    return bool(bound.allow or bound.required or bound.impossible) and satisfies(
        version_to_install(profile), bound.releases
    )


def _flatten(table: Mapping[str, Any], path: str, source: str) -> Iterator[tuple[str, str, Any, str]]:
    source = table.get("source", source)
    for key, value in table.items():
        if isinstance(value, dict) and not key.startswith(("when", "unless")):
            yield from _flatten(value, f"{path}.{key}".lstrip("."), source)
        elif key != "source":
            yield path, key, value, source
