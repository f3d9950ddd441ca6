"""Hatch runs this for a wheel. It adds the profiles already parsed, since parsing their TOML takes a tenth of a run."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class ParsedProfiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":  # it reads the files as they are edited
            return
        folder, parsed = Path(self.root, "profiles"), Path(self._scratch.name, "parsed.json")
        paths = sorted(folder.rglob("*.toml"))
        layers = {path.relative_to(folder).as_posix(): tomllib.loads(path.read_text("utf-8")) for path in paths}
        parsed.write_text(json.dumps(layers, separators=(",", ":")))
        build_data["force_include"][str(parsed)] = "envcheck/_profiles/parsed.json"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
