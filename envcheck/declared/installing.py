"""The findings that only a file can have: what stops the installer."""

from collections.abc import Iterator

from envcheck.catalog.editions import edition
from envcheck.catalog.load import nearest
from envcheck.declared.builds import PYTORCH_BUILD, index_of, lacks_build, local_version
from envcheck.declared.candidates import Candidate, family_of, framework_of, installable
from envcheck.declared.index import indexed
from envcheck.declared.model import Entry
from envcheck.declared.outcome import Obstacle, Outcome
from envcheck.declared.resolver import Ask, is_chosen, specifier_of
from envcheck.declared.specifiers import example_of, parsed_version
from envcheck.declared.trouble import Change, Trouble
from envcheck.declared.wheels import Target, python_of
from envcheck.packages import simplified
from envcheck.text import listing
from envcheck.versions import numbers

# A name whose later releases are only a source archive that refuses to install, with the name that took its place.
_RETIRED = {"tensorflow-gpu": "tensorflow"}
_CODES = {"numpy": "pins.numpy", "protobuf": "pins.protobuf", "keras": "pins.companion-mismatch"}
_NO_DISTUTILS = (3, 12)
NO_RELEASE = ("python.no-wheel", "pins.tensorflow-gpu-removed")


def install_troubles(outcome: Outcome) -> list[Trouble]:
    """A framework that has no wheel is the one cause of what else goes wrong for that target."""
    by_lines: dict[frozenset[Entry], list[Obstacle]] = {}
    for obstacle in outcome.obstacles:
        by_lines.setdefault(frozenset(obstacle.lines), []).append(obstacle)
    found = [
        _obstacle(outcome, *sorted(group, key=lambda one: (not is_chosen(one.name), one.name)))
        for group in by_lines.values()
    ]
    stuck = {obstacle.name for obstacle in outcome.obstacles}
    for pick in outcome.picks.values():
        if is_chosen(pick.name) and pick.name not in stuck and (line := outcome.line_for(pick.name)):
            found += [*_from_source(outcome, pick, line), *_other_build(outcome, pick, line)]
            found += _no_such_build(outcome, pick, line)
    roots = [one for one in found if one.code in NO_RELEASE and one.severity == "error" and framework_of(one.package)]
    return roots or found


def _obstacle(outcome: Outcome, obstacle: Obstacle, *of_the_same_lines: Obstacle) -> Trouble:
    is_one_ask = len({ask.specifier for ask in obstacle.asks if ask.specifier}) < 2
    trouble = _no_wheel(outcome, obstacle) if obstacle.found or is_one_ask else _conflict(obstacle, outcome.target)
    trouble.evidence += [f"the same goes for {listing(one.name for one in of_the_same_lines)}"] * bool(
        of_the_same_lines
    )
    families = filter(None, map(family_of, [obstacle.name, *(line.name for line in obstacle.lines)]))
    trouble.framework = next((framework.name for framework in families), None)
    return trouble


def _said(ask: Ask) -> str:
    if ask.by is None:
        return f"{ask.origin.place} {'asks for' if ask.is_wanted else 'allows only'} {ask.origin}"
    through = f", which {ask.origin} brings in," * (ask.by.name != ask.origin.name)
    return f"{ask.by.label}{through} needs {ask.name}{ask.specifier}"


def _least_needed_first(lines: list[Entry]) -> list[Entry]:
    """And of equals, the later."""
    return sorted(lines, key=lambda line: (framework_of(line.name) is None, bool(line.specifier)))[::-1]


def _conflict(obstacle: Obstacle, target: Target) -> Trouble:
    name, lines = obstacle.name, _least_needed_first(obstacle.lines)
    families = [family_of(line.name) for line in lines]
    is_companion = len(lines) > 1 and families[0] is not None and all(one is families[0] for one in families)
    is_companion &= len({line.name for line in lines}) > 1
    names = listing(str(line) for line in obstacle.lines)
    declared = simplified(specifier_of(ask for ask in obstacle.asks if ask.by or ask.origin is not lines[0]))
    # First what the others need of this package; then for each line a release near its own, or any.
    remedies = [[Change(name, declared)]] if declared and any(line.name == name for line in lines[:1]) else []
    for line in (line for line in lines if line.specifier):
        nearby = [f"=={version}" for version in _nearest(line, target)] if line.pin else []
        remedies += [[Change(line.name, specifier)] for specifier in [*nearby, ""]]
    return Trouble(
        _CODES.get(name, "pins.companion-mismatch" if is_companion else "requirements.conflict"),
        "error",
        f"{names} cannot be installed" + " together" * (len(lines) > 1) + f": no {name} meets all that is asked of it",
        lines[0].place,
        evidence=list(dict.fromkeys(_said(ask) for ask in obstacle.asks if ask.specifier)),
        otherwise=["change one of these lines, or give each an environment of its own"],
        package=name,
        remedies=remedies,
    )


def _no_wheel(outcome: Outcome, obstacle: Obstacle) -> Trouble:
    name, target, line = obstacle.name, outcome.target, _least_needed_first(obstacle.lines)[0]
    specifier, package = specifier_of(obstacle.asks), indexed(name)
    evidence = [_said(ask) for ask in obstacle.asks if ask.by and ask.specifier]
    advice = []
    if obstacle.found:
        subject = obstacle.found[0].label if len(obstacle.found) == 1 else name + specifier
        message = f"{subject} has no wheel for {target}"
        pythons, elsewhere = _wheels_in_words(obstacle.found, target)
        evidence += [f"it has wheels there for Python {pythons}"] if pythons else elsewhere
        advice += [f"to keep {subject}, use Python {pythons}"] * bool(pythons)
    else:
        message = f"PyPI has no release of {name}{specifier}"
    if package and not line.files:
        evidence.append(f"by PyPI's files on {package.as_of}")
    remedies = [[Change(line.name, f"=={version}", line.extras)] for version in _nearest(line, target)]
    if (framework := framework_of(line.name)) and line.pin:  # it may have another name there, as on Apple Silicon
        other = edition(nearest(framework.name, line.pin), target.host.platform, "cpu").name
        remedies = [[Change(line.name, None), Change(other, line.specifier)]] * (other != line.name) + remedies
    otherwise = [f"leave {line} out there, with a marker such as sys_platform, or use another platform"] * (not advice)
    return Trouble("python.no-wheel", "error", message, line.place, None, evidence, advice, otherwise, name, remedies)


def _wheels_in_words(found: list[Candidate], target: Target) -> tuple[str, list[str]]:
    """The Pythons that have one on the target's platform; and the platforms that have one at all."""
    tags = [tag for one in found for tag in one.tags]
    here = sorted({python_of(python) for python, platform in tags if target.hosts(platform) and python[:2] == "cp"})
    versions = [".".join(map(str, version)) for version in here]
    is_run = len(here) > 2 and here[0][0] == here[-1][0] and here[-1][-1] - here[0][-1] == len(here) - 1
    platforms = listing(sorted({platform for _, platform in tags}), 6)
    elsewhere = "it needs another Python" if "any" in platforms.split() else f"its wheels are for {platforms}"
    return f"{versions[0]} to {versions[-1]}" if is_run else listing(versions, 9, "or"), [elsewhere] * bool(tags)


def _nearest(line: Entry, target: Target) -> list[str]:
    """The last patch of each series that the target can install, the nearest to the line first."""
    wanted = numbers(example_of(line.specifier) if line.specifier else "999")
    last = {parsed_version(one.version).release[:2]: one.version for one in list(installable(line.name, target))[::-1]}
    major, minor = (*wanted, 0, 0)[:2]
    series = sorted(last, key=lambda one: (abs(one[0] - major), abs(one[-1] - minor) if one[0] == major else one[-1]))
    return [last[one] for one in (series if line.specifier else sorted(last, reverse=True))][:4]


def _from_source(outcome: Outcome, pick: Candidate, line: Entry) -> Iterator[Trouble]:
    if pick.way != "source" or outcome.declaration.kind == "listing":
        return
    framework, target = family_of(pick.name), outcome.target
    if pick.name in _RETIRED and not pick.tags:
        successor = _RETIRED[pick.name]
        yield Trouble(
            "pins.tensorflow-gpu-removed",
            "error",
            f"{line} gets {pick.label}, which refuses to install: the package was retired",
            line.place,
            framework.name if framework else None,
            [f"{successor} itself has the GPU code"],
            package=pick.name,
            remedies=[
                [Change(pick.name, None), Change(successor, specifier, extras)]
                for specifier in dict.fromkeys([line.specifier, ""])
                for extras in [frozenset(["and-cuda"] * (not specifier and target.host.system == "Linux"))]
            ],
        )
    elif compiled := [python_of(python) for python, platform in pick.tags if platform != "any"]:
        last, ours = max(compiled), numbers(target.python)[:2]
        # Source that predates the Python by this much does not compile for it, or needs distutils.
        is_hopeless = last < _NO_DISTUTILS <= ours or ours > (last[0], last[-1] + 1)
        pythons, elsewhere = _wheels_in_words([pick], target)
        yield Trouble(
            "python.no-wheel",
            "error" if is_hopeless else "warning",
            f"{pick.label} has no wheel for {target}, so the installer will try to compile it",
            line.place,
            evidence=[f"it has wheels there for Python {pythons}"] if pythons else elsewhere,
            advice=[f"to keep {pick.label}, use Python {pythons}"] * bool(pythons),
            package=pick.name,
            remedies=[
                [Change(pick.name, f"=={version}")]
                for version in _nearest(Entry(pick.name, line.place, f"=={pick.version}"), target)
            ],
        )


def _other_build(outcome: Outcome, pick: Candidate, line: Entry) -> Iterator[Trouble]:
    """A local version, such as +cu121, is never on PyPI."""
    local, framework = local_version(ask.specifier for ask in outcome.asks[pick.name]), family_of(pick.name)
    lines = outcome.lines_on(pick.name)
    if not local or not framework or any(one.files for one in lines) or outcome.declaration.kind != "requirements":
        return
    label = f"{pick.label}+{local}"
    if PYTORCH_BUILD.fullmatch(local) and outcome.target.host.system == "Darwin":
        message = f"{label} has no wheel for {outcome.target.platform}"
        remedy = [Change(pick.name, f"==={pick.version}", line.extras)]
        yield Trouble(
            "python.no-wheel", "error", message, line.place, framework.name, package=pick.name, remedies=[remedy]
        )
    elif not outcome.declaration.indexes and not any(one.build for one in lines):
        index = index_of(pick.name, local) or "URL"
        yield Trouble(
            "requirements.no-index",
            "warning",
            f"{label} is not on PyPI, and the file names no other index",
            line.place,
            framework.name,
            advice=[f"unless the installer's own settings name it, add the line: --extra-index-url {index}"],
            package=pick.name,
        )


def _no_such_build(outcome: Outcome, pick: Candidate, line: Entry) -> Iterator[Trouble]:
    """Only a doubt: a build may be added after its release's profile is written."""
    framework, build = framework_of(pick.name), outcome.build(pick.name)
    is_open = outcome.declaration.kind == "requirements" and not line.files and not line.by_conda
    if framework and is_open and pick.version and lacks_build(framework.name, pick.version, build):
        builds = listing(nearest(framework.name, pick.version).release.variants, 9)
        yield Trouble(
            "python.no-wheel",
            "warning",
            f"{pick.label} is not known to have a build for {build}",
            line.place,
            framework.name,
            [f"its builds are for {builds}"],
            ["name one of those builds and its index, or another release"],
            package=pick.name,
        )
