"""Which versions of its target a finding fails and passes on, and what a new observation means.

A target's releases share one state. Each of a user's files and builds has its own, and so has each device,
so that none of them can fix or regress another.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from padfuzz.environments.spec import Spec
from padfuzz.store.entry import Finding, State
from padfuzz.triage.identify import digest

_RELEASES = "releases"


class Origin(NamedTuple):
    """Where a version comes from."""

    place: str | None = None
    """A hash of where a file or a build lies, and of the device. None for plain releases, and a command."""
    patched: bool = False
    """It is a build of a package that has releases."""


PUBLISHED = Origin()


def _parsed(version: str) -> Version | None:
    try:
        return Version(version)
    except InvalidVersion:
        return None


def _release(version: str) -> Version | None:
    """None for a build or a file."""
    parsed = _parsed(version)
    return None if parsed is None or parsed.local else parsed


def origin_of(spec: Spec, version: str, device: str = "") -> Origin:
    if spec.module == "user_file":
        return Origin(digest(os.fsencode(os.path.relpath(spec.arguments[0]))))
    if "+" not in version:
        return Origin(digest(device)) if device else PUBLISHED
    build = os.fsencode(os.path.relpath(spec.python or ".") + device)
    return Origin(digest(build), bool(spec.info.package))


def _is_home(finding: Finding, origin: Origin) -> bool:
    """An entry that does not say where it was found is at home anywhere but in a patched build."""
    return origin.place == finding.found_in or (finding.found_in is None and not origin.patched)


def is_of_another_device(finding: Finding, version: str, device: str, origin: Origin) -> bool:
    """The fault was not seen on this device, so a pass here shows no fix."""
    if device == finding.device or {digest(device), origin.place} & finding.elsewhere.keys():
        return False
    # An entry that names no device was made on another if the same version failed there.
    return bool(finding.device) or version in finding.fails_on


def _in_order(versions: set[str]) -> list[str]:
    return sorted(versions, key=lambda version: (_release(version) or Version("0"), version))


def record(finding: Finding, version: str, fails: bool) -> None:
    """Notes how a version did when it was last tried. A failure stays on record for good.

    One version string may stand for several builds, as when users rebuild what their wrapper calls. So a
    version that is in both lists failed once and passes now.
    """
    if fails:
        finding.fails_on = _in_order({*finding.fails_on, version})
        finding.passes_on = _in_order(set(finding.passes_on) - {version})
    else:
        finding.passes_on = _in_order({*finding.passes_on, version})


def _is_newest(finding: Finding, version: str) -> bool:
    """A build is as new as the release whose number it bears. A hash says nothing about age."""
    parsed, releases = _parsed(version), map(_release, finding.fails_on + finding.passes_on)
    return parsed is None or all(parsed >= release for release in releases if release)


def observe(finding: Finding, version: str, fails: bool, origin: Origin = PUBLISHED) -> str:
    """Records a replay, and returns the finding's status on that version."""
    home, key = _is_home(finding, origin), origin.place or _RELEASES
    # Two files may declare one version, and only the finding's own speaks for it.
    speaks = home or origin.place is None or _release(version) is None
    newest = _is_newest(finding, version)
    # What is seen for the first time is held to a fix made before, unless it is known not to have it.
    unfixed = (version in finding.fails_on and version not in finding.passes_on) or not newest
    before: State = (
        finding.state if home else finding.elsewhere.get(key, "open" if unfixed else finding.state)
    )
    current = newest or (origin.patched and not home)
    state: State
    if not fails:
        status, state = "fixed", "fixed" if current else before
    elif (speaks and version in finding.passes_on) or (current and before != "open"):
        status, state = "regressed", "regressed"
    else:
        status, state = "known", before
    if home:
        finding.state = state
    else:
        finding.elsewhere[key] = state
    if speaks:
        record(finding, version, fails)
    return status


def accept(finding: Finding) -> None:
    """Regressions count as known from now on."""
    finding.state = "open" if finding.state == "regressed" else finding.state
    finding.elsewhere |= {key: "open" for key, state in finding.elsewhere.items() if state == "regressed"}
