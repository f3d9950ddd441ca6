"""A profile's bounds, narrowed to those that hold for one release on one Python."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from envcheck.case import Case
from envcheck.catalog.schema import Bound, Profile
from envcheck.packages import satisfies, simplified
from envcheck.versions import canonical, dotted


def release_bounds(
    profile: Profile, version: str, python: str, variables: Mapping[str, str], read: Mapping[str, str] | None = None
) -> list[Bound]:
    """With `package` and `allow` filled in. `read` is what the installed files say, which outranks the profile."""
    read = read or {}
    bounds = []
    for key, bound in profile.bounds.items():
        allow = read.get(key, bound.allow).replace("{minor}", dotted(version))
        holds = (
            (allow or bound.required or bound.impossible)
            and (key in read or (satisfies(version, bound.releases) and bool(version)))
            and satisfies(python, bound.python)
            and all(variables.get(name) in values for name, values in bound.when_variable.items())
            and not any(variables.get(name) in values for name, values in bound.unless_variable.items())
        )
        if holds:
            bounds.append(replace(bound, package=canonical(bound.package or key), allow=allow))
    return bounds


def installed_bounds(case: Case) -> list[Bound]:
    """Those that hold for the packages as they are. One that hangs on a package that must itself change does not."""
    bounds = release_bounds(case.profile, case.version, case.interpreter.version, case.variables, case.build.bounds)
    changing = {bound.package for bound in bounds if not bound.when and bound.breaks != "some" and broken(case, bound)}

    def met(name: str, specifier: str) -> bool:
        is_overwritten = name in case.framework.distributions and name != case.distribution.name
        installed = None if is_overwritten else case.packages.get(name)
        return installed is not None and name not in changing and satisfies(installed.version, specifier)

    return [bound for bound in bounds if all(met(canonical(name), spec) for name, spec in bound.when.items())]


def broken(case: Case, bound: Bound) -> bool:
    installed = case.packages.get(bound.package)
    if installed is None:
        return bound.required and not case.is_partial and not case.has_files_of(bound.package)
    return bound.impossible or not satisfies(installed.version, bound.allow)


def allowed_versions(case: Case, name: str) -> str:
    """The specifier that a repair must meet: the profile's bounds, and what the framework itself declares."""
    declared = [need.specifier for need in case.needs if need.name == name and need.by is case.distribution]
    declared = declared or [need.specifier for need in case.needs if need.name == name][:1]
    bounds = [bound.allow for bound in case.once(installed_bounds) if bound.package == name]
    return simplified(",".join([*bounds, *declared]))


def as_requirements(bounds: Iterable[Bound]) -> list[str]:
    return [bound.package + bound.allow for bound in bounds if not bound.impossible]
