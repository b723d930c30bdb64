"""The installer and the real uv, against a local index of tiny stand-in wheels."""

import functools
import http.server
import os
import signal
import socket
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from padfuzz.environments import find, install, releases
from padfuzz.errors import InputError, TargetUnavailable

TRACT = "Tensor = object\ndef onnx(): pass\ndef version(): return {!r}\n"


def publish(root, name, version, files, tag="py3-none-any"):
    (root / name).mkdir(exist_ok=True, parents=True)
    about = f"{name}-{version}.dist-info"
    files = files | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{about}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{about}/RECORD": "",
    }
    with zipfile.ZipFile(root / name / f"{name}-{version}-{tag}.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith(".whl"):
            self.server.downloading.set()
            self.server.may_answer.wait()
        super().do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    root = tmp_path / "index"
    # The worker needs a real NumPy, so these point to the one in use.
    for version in ("1.0", "2.0"):
        files = {
            "borrowed.pth": str(Path(np.__file__).parents[1]),
            "numpy_version.py": f"version = {version!r}",
        }
        publish(root, "numpy", version, files)
    for version in ("0.9.0", "0.10.0", "0.11.0rc1"):
        publish(root, "tract", version, {"tract.py": TRACT.format(version)})
    publish(root, "tract", "0.1.0", {"tract.py": "raise ImportError('undefined symbol')"})
    publish(root, "tract", "0.2.0", {"tract.py": ""}, tag="cp27-cp27m-win32")
    needs_numpy_1 = "import numpy_version\nassert numpy_version.version == '1.0'\n"
    publish(root, "tract", "0.3.0", {"tract.py": needs_numpy_1 + TRACT.format("0.3.0")})
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=root)
    ) as server:
        server.downloading, server.may_answer = threading.Event(), threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.startswith("UV_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("UV_NO_CONFIG", "1")
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PADFUZZ_CACHE", str(tmp_path / "cache"))
        yield server
        server.may_answer.set()
        server.shutdown()


@pytest.fixture
def go_offline(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield lambda: monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{deaf.getsockname()[1]}")


def version_in(python):
    return subprocess.check_output([python, "-c", "import tract; print(tract.version())"], text=True).strip()


def builds():
    return list(Path(os.environ["PADFUZZ_CACHE"]).glob("environments/*/.build-*"))


def test_releases_are_final_and_oldest_first():
    assert releases("tract") == ["0.1.0", "0.2.0", "0.3.0", "0.9.0", "0.10.0"]


def test_the_plain_name_means_the_newest_final_release():
    assert find("tract") is None
    python = install("tract")
    assert version_in(python) == "0.10.0"
    assert find("tract") == find("tract", "0.10.0") == python


def test_an_installed_release_needs_no_network(go_offline):
    python = install("tract", "0.9.0")
    go_offline()
    assert install("tract", "0.9") == python
    assert version_in(python) == "0.9.0"
    assert find("tract") is None


def test_a_release_that_needs_numpy_1_gets_it():
    assert version_in(install("tract", "0.3.0")) == "0.3.0"
    assert len(builds()) == 1


def test_concurrent_installs_share_one_environment():
    with ThreadPoolExecutor(3) as pool:
        pythons = set(pool.map(install, ["tract"] * 3, ["0.9.0"] * 3))
    assert [version_in(python) for python in pythons] == ["0.9.0"]
    assert len(builds()) == 1


def test_a_killed_install_is_never_found_and_is_cleared_by_the_next(index):
    index.may_answer.clear()
    command = [sys.executable, "-c", "from padfuzz.environments import install; install('tract', '0.9.0')"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            assert index.downloading.wait(60)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    index.may_answer.set()
    (half_made,) = builds()
    assert find("tract", "0.9.0") is None
    assert version_in(install("tract", "0.9.0")) == "0.9.0"
    assert not half_made.exists()


@pytest.mark.parametrize(
    ("version", "reason"), [("0.1.0", "undefined symbol"), ("0.2.0", "no wheel for this")]
)
def test_a_release_that_cannot_run_says_why_and_leaves_nothing(version, reason):
    with pytest.raises(TargetUnavailable, match=reason):
        install("tract", version)
    assert find("tract", version) is None
    assert builds() == []


@pytest.mark.parametrize(
    ("name", "version", "message"),
    [
        ("tract", "0.9.5", r"no release 0\.9\.5 .* 0\.9\.0, 0\.10\.0"),
        ("tract", "../0.9", "is not a version"),
        ("trac", None, "Did you mean 'tract'"),
    ],
)
def test_bad_requests_get_advice(name, version, message):
    with pytest.raises(InputError, match=message):
        install(name, version)


def test_no_network(go_offline):
    go_offline()
    with pytest.raises(TargetUnavailable, match="Check the network"):
        install("tract")


def test_no_micromamba(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("MAMBA_EXE", raising=False)
    with pytest.raises(TargetUnavailable, match="needs micromamba"):
        install("sofie")


def test_no_published_build():
    with pytest.raises(TargetUnavailable, match="burn@PYTHON"):
        install("burn")


def test_a_cache_that_cannot_be_written(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PADFUZZ_CACHE", str(tmp_path / "file"))
    with pytest.raises(TargetUnavailable, match="Set PADFUZZ_CACHE"):
        install("tract")


def test_the_newest_release_gets_the_dependencies_of_today(tmp_path):
    named = install("tract", "0.10.0")
    publish(tmp_path / "index", "numpy", "3.0", {"borrowed.pth": str(Path(np.__file__).parents[1])})
    newest = install("tract")
    assert newest != named and list(newest.parent.parent.rglob("numpy-3.0.dist-info"))
    assert install("tract") == newest
