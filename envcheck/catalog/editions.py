"""Which distribution to install, for a release on a platform."""

from envcheck.catalog.schema import Edition, Profile
from envcheck.packages import satisfies

_NAMED_BY_DEVICE = ("linux-x86_64", "windows-amd64")


def edition(profile: Profile, platform: str, device: str) -> Edition:
    """With every field filled in."""
    release = profile.release
    own = release.platforms.get(platform, Edition(exists=False))
    name = release.distributions.get(device) if platform in _NAMED_BY_DEVICE else None
    latest = own.latest or release.latest
    if not satisfies(latest, release.versions):  # a team pinned one patch
        latest = release.versions.removeprefix("==")
    return Edition(
        name=own.name or name or release.framework,
        latest=latest,
        python=own.python or release.python,
        exists=own.exists,
    )
