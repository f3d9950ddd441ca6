"""What a build needs of CUDA: from its own files where they say, else from its profile."""

from msgspec import Struct

from envcheck.case import Case
from envcheck.catalog.schema import Architecture, Cuda, Profile, Series
from envcheck.snapshot.facts import Build
from envcheck.versions import dotted, numbers, requirement_parts


class Needs(Struct, frozen=True):
    rules: Cuda
    series: Series
    cuda: str  # major.minor
    cudnn: str  # major.minor, or only the major
    sonames: dict[str, str]  # cudart: libcudart.so.12
    machine_code: list[str]
    ptx: list[str]
    wheels: dict[str, str]  # distribution: the specifier to install it with
    extra_is_whole: bool = False  # the framework's extra installs `wheels`, and nothing broken

    def wheel_for(self, library: str) -> str | None:
        requirement = self.series.wheels.get(library.partition("_")[0])  # cudnn_ops comes with cudnn
        return _split(requirement)[0] if requirement else None

    def architecture(self, capability: str) -> Architecture:
        known = [key for key in self.rules.architectures if numbers(key) <= numbers(capability)]
        return self.rules.architectures[max(known, key=numbers)] if known else Architecture()


def _split(requirement: str) -> tuple[str, str]:
    name, _, specifier = requirement_parts(requirement)
    return name, specifier.strip()


def release_needs(profile: Profile, build: Build | None = None, extra: dict[str, str] | None = None) -> Needs:
    rules = profile.cuda
    build = build or Build("", "", "")
    cuda = build.cuda_version if "." in build.cuda_version else rules.version
    same_cudnn = dotted(build.cudnn_version, 1) in ("", dotted(rules.cudnn, 1)) and cuda == rules.version
    cudnn = rules.cudnn if same_cudnn and "." not in build.cudnn_version else build.cudnn_version or rules.cudnn
    series = rules.series.get(cuda) or rules.series.get(dotted(cuda, 1)) or Series()
    suffixes = {**series.sonames, "cudnn": dotted(cudnn, 1), **build.sonames}
    usable = {name: spec for name, spec in (extra or {}).items() if not name.startswith(tuple(rules.broken_extras))}
    wheels = dict(map(_split, series.wheels.values()))
    if "cudnn" in series.wheels and cudnn:
        wheels[_split(series.wheels["cudnn"])[0]] = f">={cudnn},<{numbers(cudnn)[0] + 1}"
    return Needs(
        rules,
        series,
        cuda,
        cudnn,
        {name: f"lib{name}.so.{suffixes[name]}" for name in rules.libraries if suffixes.get(name)},
        build.machine_code or rules.machine_code,
        build.ptx if build.machine_code else rules.ptx,
        usable or wheels,
        extra_is_whole=bool(rules.extra) and not rules.broken_extras
        if extra is None
        else bool(usable) and usable == extra,
    )


def installed_needs(case: Case) -> Needs:
    extra = case.packages.needs(case.distribution, case.profile.cuda.extra) if case.profile.cuda.extra else []
    return release_needs(case.profile, case.build, {need.name: need.specifier for need in extra})
