import base64
import hashlib
import os
import sys
import types

import pytest

from padfuzz.targets.build import identified


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package as an installer leaves it, already imported."""
    source, record = tmp_path / "thing/__init__.py", tmp_path / "thing-1.0.dist-info/RECORD"
    for path in (source, record):
        path.parent.mkdir()
    source.write_text("x = 1")
    digest = base64.urlsafe_b64encode(hashlib.sha256(b"x = 1").digest()).decode().rstrip("=")
    record.write_text(f"thing/__init__.py,sha256={digest},5\n")
    os.utime(record, (0, 0))
    monkeypatch.setitem(sys.modules, "thing", types.SimpleNamespace(__file__=str(source)))
    return source, record


def test_a_release_keeps_its_version_and_each_patch_gets_its_own(installed):
    versions = []
    for text in ("x = 1", "x = 2", "x = 3", "x = 2"):
        installed[0].write_text(text)
        versions.append(identified("1.0", "thing"))
    assert (
        versions[0] == "1.0" and versions[1].startswith("1.0+") and versions[1] == versions[3] != versions[2]
    )


def test_what_came_from_no_index_is_a_build(installed):
    record = installed[1]
    record.with_name("direct_url.json").write_text("{}")
    local = identified("1.0", "thing")
    record.unlink()
    assert local == identified("1.0", "thing") != "1.0"
