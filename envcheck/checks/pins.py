"""Versions: the profile's true bounds, then the declared requirements down the tree."""

from collections.abc import Iterator
from functools import partial

from envcheck.bounds import allowed_versions, broken, installed_bounds
from envcheck.case import Case
from envcheck.catalog.schema import Bound
from envcheck.checks.base import Problem
from envcheck.checks.shadowing import module_in
from envcheck.fix.actions import Action, Install
from envcheck.fix.provenance import where_from, without_its_folder
from envcheck.packages import Need, satisfies
from envcheck.text import listing

_CODES = {"numpy": "pins.numpy", "protobuf": "pins.protobuf"}
_GRAVITY = ("import", "use", "some")


def _broken_bounds(case: Case) -> dict[str, list[Bound]]:
    """By package, the gravest first."""
    found: dict[str, list[Bound]] = {}
    for bound in sorted(case.once(installed_bounds), key=lambda bound: _GRAVITY.index(bound.breaks)):
        if broken(case, bound):
            found.setdefault(bound.package, []).append(bound)
    return found


def check_bounds(case: Case) -> Iterator[Problem]:
    for name, (bound, *_) in case.once(_broken_bounds).items():
        installed = case.packages.get(name)
        allowed = allowed_versions(case, name)
        if installed is None:
            message = f"{case.label} needs {name}{bound.allow} here, and it is not installed"
        elif bound.impossible:
            message = f"No release of {name} works with {case.label}, and {installed.version} is installed"
        else:
            message = f"{case.label} needs {name}{bound.allow}, but {installed.version} is installed"
        default = (
            "pins.companion-mismatch" if bound.companion else "pins.version" if installed else "pins.missing-package"
        )
        yield Problem(
            bound.code or _CODES.get(name, default),
            "warning" if bound.breaks == "some" else "error",
            message,
            [*filter(None, [bound.why]), *(where_from(case, installed) if installed else [])],
            effect="import" if bound.breaks == "import" else "",
            repair=None if bound.impossible else partial(_move, case, name, allowed, bound.companion),
            otherwise=[f"uninstall {name}, or go back to a {case.framework.title} that it supports"],
        )


def _move(case: Case, name: str, specifier: str, is_companion: bool = False) -> list[Action]:
    installed = case.packages.get(name)
    actions = without_its_folder(case, installed) if installed else []
    hidden = [copy for copy in case.packages.copies.get(name, []) if installed and copy.location != installed.location]
    if actions and hidden and satisfies(hidden[0].version, specifier):
        return actions
    # A companion requires the framework by its main name, which would be installed on top of a variant.
    alone = is_companion and case.distribution.name != case.framework.name
    return [*actions, Install(f"install {name}{specifier}", (name + specifier,), with_dependencies=not alone)]


def check_requirements(case: Case) -> Iterator[Problem]:
    settled = case.once(_broken_bounds)
    replaced = {name for name, bounds in settled.items() if bounds[0].breaks != "some"}
    needs = [need for need in case.needs if need.name not in settled and need.by.name not in replaced]
    unmet: dict[str, list[Need]] = {}
    absent: dict[tuple[str, bool], list[Need]] = {}
    for need in needs:
        if installed := case.packages.get(need.name):
            if not satisfies(installed.version, need.specifier):
                unmet.setdefault(need.name, []).append(need)
        elif not _present_without_metadata(case, need):
            absent.setdefault((need.by.name, _is_vital(case, need)), []).append(need)
    reported: set[str] = set()
    for (_, vital), group in sorted(absent.items(), key=lambda item: not item[0][1]):
        if new := [need for need in group if need.name not in reported]:
            reported.update(need.name for need in new)
            yield _missing(case, new, vital, will_change=new[0].by.name in unmet)
    for name, group in unmet.items():
        yield _declared(case, name, group)


def _is_vital(case: Case, need: Need) -> bool:
    return need.name in case.essential and need.by.name in case.essential


def _present_without_metadata(case: Case, need: Need) -> bool:
    """Some images delete .dist-info folders. And conda solved for its own packages' needs, whatever PyPI's say."""
    module = case.profile.imports.packages.get(need.name)
    if module and any(module_in(case, entry.folder, module.replace(".", "/")) for entry in case.interpreter.path):
        return True
    return case.files.contents(need.by).installer == "conda" and not _is_vital(case, need)


def _missing(case: Case, needs: list[Need], vital: bool, will_change: bool) -> Problem:
    by, names = needs[0].by, listing((need.name for need in needs), most=6)
    them = "it" if len(needs) == 1 else "them"
    # A package at the wrong version will be replaced, and with it what it needs.
    requirements = () if will_change else tuple(map(str, needs))
    reason = f"install the {by.name} that {case.label} asks for" if will_change else f"install {names}"
    return Problem(
        "pins.missing-package",
        "error" if vital else "warning",
        f"{by.label} needs {names}, which {'is' if len(needs) == 1 else 'are'} not installed",
        [f"the import of {case.framework.title} {'fails' if vital else 'is not known to fail'} without {them}"],
        effect="import" if vital else "",
        repair=lambda: [Install(reason, requirements)],
    )


def _declared(case: Case, name: str, needs: list[Need]) -> Problem:
    installed = case.packages.winner(case.packages.copies[name])
    first = needs[0]
    # A companion may ask for what the framework forbids; then no version suits both, and neither is moved.
    ours = [need for need in needs if need.by.name in case.essential]
    return Problem(
        _CODES.get(name, "pins.version"),
        "warning",
        f"{first.by.label} asks for {first}, but {installed.version} is installed",
        [*(f"{need.by.label} asks for {need}" for need in needs[1:4]), *where_from(case, installed)],
        repair=partial(_move, case, name, allowed_versions(case, name)) if ours else None,
        advice=["this is not known to stop ordinary use"],
    )
