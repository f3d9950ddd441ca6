"""The environment that a file would install, put before the same checks as one that is on disk."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from envcheck import __version__
from envcheck.case import Case, Options
from envcheck.catalog.load import nearest
from envcheck.checks.base import Accelerator
from envcheck.declared.candidates import Candidate, framework_of
from envcheck.declared.outcome import Outcome
from envcheck.declared.resolver import is_chosen, needs_of
from envcheck.declared.trouble import Change, Trouble
from envcheck.declared.wheels import SITE
from envcheck.diagnose import _required
from envcheck.fix.actions import Action, Install, Uninstall
from envcheck.frameworks.base import Framework
from envcheck.judge import Verdict
from envcheck.packages import Packages
from envcheck.registry import ACCELERATORS
from envcheck.snapshot.facts import FORMAT, Build, Contents, Distribution, Lookups, Snapshot
from envcheck.snapshot.files import Files, Place
from envcheck.text import listing
from envcheck.versions import canonical, numbers, requirement_parts

_NEARLY_ALL = 0.9


class _NoFiles(Files):
    """Nothing is on disk yet, and what an installer will put there is whole and made for the target."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(Lookups())
        self._outcome = outcome

    def locate(self, path: str) -> Place:
        return Place("absent", path)

    def contents(self, distribution: Distribution, *, glance: bool = False) -> Contents:
        installer = "conda" if self._outcome.is_from_conda(distribution.name) else "pip"
        return Contents(installer, ["py3-none-any"], {distribution.name: ""})

    def shared_files(self, first: Distribution, second: Distribution) -> int:
        return 0


class DeclaredCase(Case):
    """A package is missing only where the file accounts for all that would be installed."""

    outcome: Outcome

    @cached_property
    def is_partial(self) -> bool:
        outcome, pick = self.outcome, self.outcome.picks[self.distribution.name]
        if pick.requires is None:
            return True
        needs = {need.name for need in needs_of(pick, "", outcome.target) if not framework_of(need.name)}
        return len(needs & outcome.picks.keys()) < _NEARLY_ALL * len(needs)  # an excerpt of a listing

    def has_files_of(self, name: str) -> bool:
        is_left_out = name == "setuptools" and self.outcome.declaration.kind == "lock"  # by older lockers
        return name in self.outcome.picks or name == self.framework.name or is_left_out or self.is_partial


def variants(outcome: Outcome, framework: Framework) -> list[Candidate]:
    """The distributions that hold the framework's files: not a stub's partner, which is the same release."""
    found = [outcome.picks[name] for name in framework.distributions if name in outcome.picks]
    if len(found) < 2 or found[0].name != framework.name or not found[0].version:
        return found
    partners = {need.name for need in needs_of(found[0], "", outcome.target)}
    partners |= set(nearest(framework.name, found[0].version).release.comes_with)
    is_conda = outcome.is_from_conda(framework.name)  # its tensorflow-gpu only chooses a build
    return [one for one in found if one.name not in partners and not (is_conda and one is not found[0])]


def verdict_on(outcome: Outcome, framework: Framework, pick: Candidate, options: Options) -> Verdict:
    profile = nearest(framework.name, pick.version)
    conditions = {canonical(name) for bound in profile.bounds.values() for name in bound.when}
    distributions = {
        name: Distribution(name, _full_version(outcome, one), SITE, f"{name}.dist-info", list(one.requires or ()))
        for name, one in outcome.picks.items()
        # A version that is not known satisfies every limit, and so must not be seen by a condition.
        if (one.version or not (is_chosen(name) or name in conditions))
        and (one is pick or name not in framework.distributions)
    }
    build = _build(outcome, framework, pick)
    snapshot = Snapshot(
        format=FORMAT,
        envcheck=__version__,
        host=outcome.target.host,
        variables=outcome.declaration.variables,
        interpreter=outcome.target.interpreter,
        distributions=list(distributions.values()),
        builds=[build],
    )
    files = _NoFiles(outcome)
    packages, installed = Packages(snapshot, files), distributions[pick.name]
    accelerator = _required(snapshot, packages, options, framework, installed)
    if not (accelerator or options.device):
        accelerator = _named("cuda" if build.cuda else "rocm" if build.rocm else "")
    case = DeclaredCase(snapshot, files, options, framework, installed, packages, accelerator)
    case.outcome = outcome
    return Verdict(case)


def _named(name: str) -> Accelerator | None:
    return next((accelerator for accelerator in ACCELERATORS if accelerator.name == name), None)


def _full_version(outcome: Outcome, pick: Candidate) -> str:
    build = "" if outcome.is_from_conda(pick.name) or not pick.version else outcome.build(pick.name)
    return f"{pick.version}+{build}" if build else pick.version


def _build(outcome: Outcome, framework: Framework, pick: Candidate) -> Build:
    """What the framework's files would say of it."""
    name = outcome.build(pick.name)
    cuda = re.fullmatch(r"cu(?:da|([0-9]+)([0-9]))", name)
    # conda compiles the generated code with the protobuf that it installs, whatever PyPI's build needs.
    by_conda = outcome.is_from_conda(pick.name) and outcome.is_from_conda("protobuf")
    bounds = nearest(framework.name, pick.version).bounds
    return Build(
        framework.name,
        SITE,
        f"{SITE}/{framework.name}",
        cuda=True if cuda else False if name == "cpu" or name.startswith("rocm") else None,
        cuda_version=f"{cuda[1]}.{cuda[2]}" if cuda and cuda[1] else "",
        rocm=name.startswith("rocm"),
        bounds={key: "" for key, bound in bounds.items() if by_conda and bound.package == "protobuf"},
    )


def troubles_of(verdict: Verdict, outcome: Outcome) -> Iterator[Trouble]:
    case = verdict.case
    own = outcome.line_for(case.distribution.name)
    for judged in verdict.judged:
        problem, changes = judged.problem, _changes(judged.actions)
        mentioned = (canonical(word) for word in re.findall(r"(?<![\w.-])[a-z][\w.-]*\w", problem.message))
        others = [name for name in mentioned if name in outcome.picks and name not in case.framework.distributions]
        package = changes[0].name if len(changes) == 1 else next(iter(others), case.distribution.name)
        line = outcome.line_for(package) if outcome.lines_on(package) else own
        trouble = Trouble(
            problem.code,
            problem.severity,
            problem.message if outcome.declaration.kind == "listing" else _in_future(problem.message),
            line.place if line else None,
            case.framework.name,
            list(problem.evidence),
            [advice for advice in problem.advice if "--cpu-venv" not in advice],
            list(problem.otherwise),
            package,
            [changes] * bool(changes),
        )
        if problem.code.startswith("pins.") and outcome.declaration.kind == "requirements":
            _add_doubts(trouble, outcome)
        yield trouble


def _in_future(message: str) -> str:
    message = message.replace("from its own files and ", "")
    return re.sub(r"\b(?:is|are) (not )?installed\b", lambda found: f"would {found[1] or ''}be installed", message)


def _add_doubts(trouble: Trouble, outcome: Outcome) -> None:
    """The requirements of a package that the index lacks might bring in what is missing, or hold back what is new."""
    name, pick = trouble.package, outcome.picks.get(trouble.package)
    if any(line.pin for line in outcome.lines_on(name)):
        return
    unread = [
        entry.name
        for entry in outcome.entries
        if entry.role == "require" and not is_chosen(entry.name) and not any(a.by for a in outcome.asks[entry.name])
    ]
    if pick:
        trouble.evidence.append(f"{pick.label} is the newest release that the file and its packages allow")
    if unread:
        could = f"holds {name} back, the fix does no harm" if pick else f"brings {name}, all is well"
        trouble.evidence.append(f"envcheck does not know the requirements of {listing(unread)}; if one {could}")
        if not pick and trouble.severity == "error":
            trouble.severity = "warning"


def _changes(actions: Sequence[Action]) -> list[Change]:
    changes = [Change(name, None) for action in actions if isinstance(action, Uninstall) for name in action.names]
    for text in (text for action in actions if isinstance(action, Install) for text in action.requirements):
        name, extras, specifier = requirement_parts(text)
        changes.append(Change(name, specifier.strip(), frozenset(filter(None, extras.strip("[]").split(",")))))
    return changes


def overlap(outcome: Outcome, framework: Framework, rivals: list[Candidate]) -> Trouble:
    """Which of them ends up on disk depends on the order in which they are installed."""
    is_mixed = len({numbers(one.version)[:1] for one in rivals if one.version}) > 1
    # The one to keep is the one for a device, or failing that the one that the file itself asks for.
    kept = max(rivals, key=lambda one: (bool(framework.distributions[one.name]), bool(outcome.lines_on(one.name))))
    others = [one.name for one in rivals if one is not kept]
    line = outcome.line_for(others[0])
    return Trouble(
        "pins.overlapping-packages",
        "error" if is_mixed else "warning",
        f"{listing(one.label for one in rivals)} are installed into the same files",
        line.place if line else None,
        framework.name,
        ["whichever is installed last overwrites the other" + ", and leaves a mixture that does not import" * is_mixed],
        otherwise=["keep only one of them"],
        package=others[0],
        remedies=[[Change(name, None) for name in others]],
    )
