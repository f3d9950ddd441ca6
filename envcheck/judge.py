"""Runs the checks on one case, and predicts from their problems what the framework will do."""

import contextlib
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from envcheck.case import Case
from envcheck.checks.base import Accelerator, CannotTell, Check, Problem
from envcheck.checks.installed import not_installed
from envcheck.fix.actions import Action, Variable
from envcheck.registry import ACCELERATORS, CHECKS
from envcheck.report.model import SEVERITIES, Finding, Skipped, Stack
from envcheck.snapshot.files import Unrecorded
from envcheck.workspace import ENV_FILE

_CPU_VENV = "to work on the CPU meanwhile, `envcheck run --cpu-venv DIR` makes a separate environment"


class Judged(Struct, frozen=True):
    """A problem, with its repair worked out."""

    problem: Problem
    actions: Sequence[Action]


class Verdict:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.skipped: list[Skipped] = []
        self.crashes: list[str] = []
        self._lost: dict[str, Problem] = {}  # by check: the problem that cost it the import or the device
        self._undecided: set[str] = set()
        self._device: str | None = "cpu"
        self._problems = self._run(CHECKS) if case.is_installed else [not_installed(case)]
        for accelerator in ACCELERATORS if case.is_installed else ():
            self._problems += self._run_device(accelerator)
        kept = [problem for problem in self._problems if problem.code not in case.options.ignore]
        self.ignores_device = any(problem.effect == "device" and problem not in kept for problem in self._problems)
        kept.sort(key=lambda problem: SEVERITIES.index(problem.severity))
        self.judged = [Judged(problem, self._repair(problem)) for problem in kept]

    def _run(self, checks: Sequence[Check]) -> list[Problem]:
        problems = []
        for check in checks:
            if check.needs_hardware and self.case.options.build:
                self._skip(check.name, "left for run time: this is an image build")
            elif cause := next((self._lost[name] for name in check.after if name in self._lost), None):
                self._skip(check.name, f"depends on {cause.code}")
            else:
                problems += self._run_one(check)
        return problems

    def _run_one(self, check: Check) -> list[Problem]:
        try:
            problems = list(check.run(self.case))
        except Exception as error:  # one check's fault must not cost the user the others' findings
            self._failed(check.name, error)
            self._undecided.add(check.decides)
            return []
        for problem in reversed(problems):
            if problem.effect in ("import", "device", "unknown") and problem.severity == "error":
                self._lost[check.name] = problem
            if problem.effect == "unknown":
                self._undecided.add(check.decides)
        return problems

    def _skip(self, name: str, reason: str) -> None:
        self.skipped.append(Skipped(name, reason, self.case.framework.name))

    def _failed(self, name: str, error: Exception) -> None:
        if isinstance(error, Unrecorded):
            self._skip(name, f"could not tell: the snapshot does not record {error}")
        elif isinstance(error, CannotTell):
            self._skip(name, f"could not tell: {error}")
        else:
            self._skip(name, f"crashed: {type(error).__name__}: {error}")
            self.crashes.append(f"the check {name} crashed: {type(error).__name__}: {error}")

    def _run_device(self, accelerator: Accelerator) -> list[Problem]:
        case = self.case
        required = accelerator is case.accelerator
        if not required and (case.options.build or not accelerator.offered(case.snapshot, case.packages)):
            return [] if case.options.build else self._run(accelerator.idle_checks)
        problems = self._run(accelerator.checks)
        if all(problem.effect != "device" for problem in problems):
            self._device = None if "device" in self._undecided or case.options.build else accelerator.name
        if required and (case.options.device or not any(problem.deliberate for problem in problems)):
            return problems
        return [_unasked(problem, accelerator, required) for problem in problems]

    def _repair(self, problem: Problem) -> Sequence[Action]:
        try:
            return problem.repair() if problem.repair else []
        except Exception as error:
            self._failed(f"the fix for {problem.code}", error)
            return []

    def findings(self) -> list[Finding]:
        findings = []
        for problem, actions in ((judged.problem, judged.actions) for judged in self.judged):
            advice = [*(dict.fromkeys(action.reason for action in actions) or problem.otherwise), *problem.advice]
            if not actions and problem.severity == "error" and problem.effect in ("device", "compute"):
                advice += [_CPU_VENV] * (not self.case.options.cpu_venv and not self.case.options.build)
            if any(isinstance(action, Variable) for action in actions):
                advice += self._earlier_fix()
            framework = self.case.framework.name
            evidence = list(problem.evidence)
            findings.append(
                Finding(problem.code, problem.severity, framework, problem.message, evidence, advice, problem.location)
            )
        return findings

    def _earlier_fix(self) -> list[str]:
        env_file = f"{self.case.workspace}/{ENV_FILE}"
        with contextlib.suppress(Unrecorded):
            if self.case.files.is_file(env_file) and not self.case.options.build:
                return [f"an earlier fix wrote {env_file}; if this shell has not sourced it, that may be enough"]
        return []

    def stack(self) -> Stack:
        case, effects = self.case, {problem.effect for problem in self._problems}
        imports = False if "import" in effects else None if "import" in self._undecided else True
        device = self._device if imports else None
        verdict = self._sentence(imports, device, "compute" in effects)
        errors = [judged.problem for judged in self.judged if judged.problem.severity == "error"]
        if errors and not any(error.effect for error in errors):
            verdict += f"; but there {'is an error' if len(errors) == 1 else 'are errors'}"
        return Stack(
            framework=case.framework.name,
            version=case.version or None,
            imports=imports,
            device=device,
            profile=case.profile.name,
            distribution=case.distribution.name,
            required=case.accelerator.name if case.accelerator else "cpu",
            verdict=verdict,
        )

    def _sentence(self, imports: bool | None, device: str | None, fails_on_it: bool) -> str:
        title, wanted = self.case.framework.title, self.case.accelerator
        noun = next((f"the {a.noun}" for a in ACCELERATORS if a.name == device or a is wanted), "the CPU")
        if not imports:
            return f"{title} will not import" if imports is False else f"Could not tell whether {title} will import"
        if device == "cpu":
            return f"{title} will import, but will not see {noun}" if wanted else f"{title} will import and use the CPU"
        if fails_on_it:
            return f"{title} will import and see {noun}, but will fail on it"
        if self.case.options.build and "device" not in self._undecided:
            return f"{title} will import, and this image has all that it needs for {noun}"
        return (
            f"{title} will import and use {noun}"
            if device
            else f"{title} will import; could not tell if it will see {noun}"
        )


def _unasked(problem: Problem, accelerator: Accelerator, by_default: bool) -> Problem:
    """The user chose the CPU, so trouble with the device is no error, and is not ours to repair."""
    if problem.effect == "import":
        return problem
    if by_default and problem.deliberate:
        advice = [*problem.advice, f"if that is not meant, `--require {accelerator.name}` treats it as an error"]
        return replace(problem, severity="warning", repair=None, otherwise=(), advice=advice)
    return replace(problem, severity="note", repair=None, otherwise=(), advice=())
