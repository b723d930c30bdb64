import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parent.parent
ORDER = """
    errors model ops plans interpreter strategies targets isolation environments graphs intake judge reduce
    like triage store campaign audit against commands export reports config saving checking cli
    pytest_plugin
"""


def test_imports_point_one_way():
    order = ORDER.split()
    for place, name in enumerate(order):
        paths = [*(ROOT / "padfuzz" / name).rglob("*.py"), *(ROOT / "padfuzz").glob(f"{name}.py")]
        assert paths, name
        for path in paths:
            text = path.read_text()
            later = [
                other
                for other in order[place + 1 :]
                if f"from padfuzz.{other}" in text or f"from padfuzz import {other}" in text
            ]
            assert not later, path


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [path.parent.relative_to(ROOT) for path in (ROOT / "padfuzz").rglob("__init__.py")]
    assert len(folders) > 20 and {".".join(folder.parts) for folder in folders} <= set(listed)


@pytest.mark.installs
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_padfuzz_works_in_an_empty_folder(tmp_path, route):
    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], check=True, cwd=tmp_path)

    uv("venv", "--python", sys.executable, "venv")
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
        uv("build", "clone", "--out-dir", "dist")
        (source,) = (tmp_path / "dist").glob("*.whl")
    uv("pip", "install", "--python", "venv", "--constraint", ROOT / "requirements.lock", source)
    (empty := tmp_path / "empty").mkdir()

    def padfuzz(line):
        done = subprocess.run(
            [tmp_path / "venv/bin/padfuzz", *line.split(), "--json"], cwd=empty, capture_output=True
        )
        return json.loads(done.stdout)

    # With no corpus here, it is the shipped one. Without a target, each that is installed would be replayed.
    assert len(padfuzz("replay --target onnxoptimizer --own")["findings"]) > 20
    report = padfuzz("run --cases 60 --seed 1")
    assert all(target["passed"] for target in report["targets"]) and (empty / "reports/report.html").exists()
    assert padfuzz(f"export {report['findings'][0]['id']} --format pytest --out out")["files"]
    assert subprocess.run(
        [tmp_path / "venv/bin/python", "-c", "import strategies"], cwd=empty, capture_output=True
    ).returncode
