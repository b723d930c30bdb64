"""Which versions of its target a finding fails and passes on, and what a new observation means."""

from __future__ import annotations

from packaging.version import InvalidVersion, Version

from padfuzz.store.entry import Finding


def _release(version: str) -> Version | None:
    """None for a build or a file, whose version says nothing about its age."""
    try:
        release = Version(version)
    except InvalidVersion:
        return None
    return None if release.local else release


def _releases(versions: list[str]) -> list[Version]:
    return [release for version in versions if (release := _release(version))]


def record(finding: Finding, version: str, fails: bool) -> None:
    lists = (finding.passes_on, finding.fails_on)
    for versions, belongs in zip(lists, (not fails, fails), strict=True):
        kept = {*versions, version} if belongs else set(versions) - {version}
        versions[:] = sorted(kept, key=lambda v: (_release(v) or Version("0"), v))


def is_newest(finding: Finding, version: str) -> bool:
    release = _release(version)
    return release is None or all(
        release >= other for other in _releases(finding.fails_on + finding.passes_on)
    )


def observe(finding: Finding, version: str, fails: bool) -> str:
    """Records a replay, and returns the finding's status on that version."""
    newest = is_newest(finding, version)
    if not fails:
        status = "fixed"
        if newest:
            finding.state = "fixed"
    elif version in finding.passes_on or (newest and finding.state != "open"):
        status = finding.state = "regressed"
    else:
        status = "known"
    record(finding, version, fails)
    return status
