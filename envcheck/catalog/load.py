"""Finding profiles by name, and merging each with those that it extends."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
import tomli

from envcheck.catalog.schema import Profile
from envcheck.catalog.validate import validate_file, validate_merged
from envcheck.errors import UserError, reason
from envcheck.text import did_you_mean
from envcheck.userfiles import decode_text
from envcheck.versions import numbers

Layer = dict[str, Any]


@cache
def _folder() -> str:
    """Inside the package in a wheel; beside it in a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    bundled = os.path.join(package, "_profiles")
    return bundled if os.path.isdir(bundled) else os.path.join(os.path.dirname(package), "profiles")


@cache
def release_names(framework: str = "") -> list[str]:
    """Our profiles, oldest first, without their device variants."""
    names = (file.removesuffix(".toml") for file in os.listdir(_folder()) if file.endswith(".toml"))
    chosen = (name for name in names if framework in ("", name.rpartition("-")[0]))
    return sorted(chosen, key=lambda name: (name.rpartition("-")[0], numbers(name)))


def nearest(framework: str, version: str) -> Profile:
    """The profile of a release; failing that of the last one before it; failing that the oldest."""
    names = release_names(framework)
    earlier = [name for name in names if numbers(name) <= numbers(version)[:2]]
    return load(earlier[-1] if earlier else names[0])


@cache
def load(name: str) -> Profile:
    """A profile of ours by name, or anyone's by path."""
    merged: Layer = {}
    for layer in layers(name):
        merged = _merge(merged, layer)
    own = layers(name)[-1]
    default_name = os.path.basename(name).removesuffix(".toml")
    profile = msgspec.convert(merged | {"name": own.get("name", default_name), "extends": []}, Profile)
    validate_merged(profile, name)
    return profile


def layers(name: str, base: str = "", trail: tuple[str, ...] = ()) -> list[Layer]:
    """The files of a profile, the most general first. `base` is the folder of the file that names it."""
    path, device = _locate(name, base, trail)
    if path in trail:
        raise UserError(f"{trail[-1]}: extends: {name} extends this file in turn")
    own = _read(path)
    parents = own.get("extends", [])
    found = []
    for parent in [parents] if isinstance(parents, str) else parents:
        found += layers(parent, os.path.dirname(path), (*trail, path))
    return [*found, own, *([{"device": device}] if device else [])]


def _locate(name: str, base: str, trail: tuple[str, ...]) -> tuple[str, str]:
    if name in release_names():
        return os.path.join(_folder(), f"{name}.toml"), ""
    release, _, device = name.rpartition("-")
    if release in release_names() and load(release).release.distributions.get(device):
        return os.path.join(_folder(), f"{release}.toml"), device
    path = os.path.join(base, name)
    if name.endswith(".toml") or os.path.exists(path):
        return os.path.normpath(path), ""
    hint = did_you_mean(name, release_names()) or "; `envcheck profiles` lists them"
    raise UserError(f"{f'{trail[-1]}: extends: ' if trail else ''}there is no profile named {name}{hint}")


@cache
def _read(path: str) -> Layer:
    try:
        with open(path, "rb") as file:
            layer = tomli.loads(decode_text(file.read()))
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot read the profile {path}: {reason(error)}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    if not path.startswith(_folder() + os.sep):  # the tests hold ours to the same rules
        validate_file(layer, path)
    return layer


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> Layer:
    """Tables merge key by key; any other value replaces."""
    merged = dict(base)
    for key, value in over.items():
        merged[key] = _merge(base[key], value) if isinstance(value, dict) and key in base else value
    return merged
