"""What `run` and `snapshot` look at: an interpreter on this machine, or a folder."""

from argparse import Namespace
from collections.abc import Mapping

from envcheck.collect.survey import survey
from envcheck.errors import UserError
from envcheck.snapshot.facts import Snapshot, TpuSettings
from envcheck.snapshot.files import Files
from envcheck.text import without_credentials


def look(
    arguments: Namespace, python: str | None, variables: Mapping[str, str], *, build: bool = False
) -> tuple[Snapshot, Files]:
    if arguments.path is not None:
        from envcheck.collect.folder import survey_folder

        return survey_folder(arguments.path, arguments.python_version, arguments.platform)
    if arguments.python_version or arguments.platform:
        raise UserError("--python-version and --platform describe a folder, and need --path")
    name = arguments.tpu and without_credentials(arguments.tpu)
    tpu = TpuSettings(name, arguments.tpu_zone, arguments.tpu_project)
    wants_tpu = getattr(arguments, "require", None) in (None, "tpu")
    use_network = wants_tpu and not (build or arguments.offline)
    return survey(python, variables, arguments.timeout, ask_driver=not build, use_network=use_network, tpu=tpu)
