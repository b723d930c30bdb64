"""Telling a release from a build that carries its version string. This runs in the worker."""

from __future__ import annotations

import base64
import csv
import hashlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path

_MODULES = {
    "apache-tvm": "tvm",
    "iree-base-compiler": "iree.compiler",
    "mnn": "MNN",
    "opencv-python-headless": "cv2",
    "root_base": "ROOT",
}
"""The packages that are imported by another name."""
_DEPENDENCIES = ("numpy", "onnx", "onnx_ir", "onnxruntime")  # Those on which a result has been seen to hang.
_CODE = re.compile(r"\.(py|dylib|so[.\d]*)$")


def _module_of(package: str) -> str:
    return _MODULES.get(package, package.replace("-", "_"))


def fingerprint(paths: Iterable[Path]) -> str:
    """Of these files' contents, wherever they lie."""
    hashes = sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:8]


def _as_installed(path: Path, row: list[str], installed: float) -> bool:
    """Only a file that was touched since it was installed is read."""
    status, (method, _, recorded) = path.stat(), row[1].partition("=")
    if not recorded or (status.st_mtime <= installed and str(status.st_size) == row[2]):
        return True
    digest = hashlib.new(method, path.read_bytes()).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=") == recorded


def is_release(folder: Path, package: str) -> bool:
    """Whether the code in this folder came from a package index, and is as it came."""
    by_conda = Path(sys.prefix) in folder.parents and any(Path(sys.prefix).glob(f"conda-meta/{package}-*"))
    site = folder.parents[_module_of(package).count(".")]
    start, inside = f"{package.replace('-', '_')}-", f"{folder.relative_to(site).as_posix()}/"
    record = next(
        (r for r in site.glob("*.dist-info/RECORD") if r.parent.name.lower().startswith(start)), None
    )
    if record is None:
        return by_conda
    if record.with_name("direct_url.json").exists() and not by_conda:
        return False
    rows, installed = csv.reader(record.read_text("utf-8").splitlines()), record.stat().st_mtime
    own = [row for row in rows if row and row[0].startswith(inside) and _CODE.search(row[0])]
    files = [(site / row[0], row) for row in own]
    return bool(own) and all(path.exists() and _as_installed(path, row, installed) for path, row in files)


def _libraries(name: str) -> set[Path]:
    """A source build often keeps its compiled part outside its Python package."""
    maps = Path("/proc/self/maps")
    lines = maps.read_text(errors="replace").splitlines() if maps.exists() else []
    paths = {Path(line.split(maxsplit=5)[-1]) for line in lines}
    return {path for path in paths if path.name.startswith(f"lib{name}") and path.is_file()}


def identified(version: str, package: str) -> str:
    """The version of an imported package. Unless it is a release, a hash of its code is appended."""
    name = _module_of(package)
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file:
        return version
    folder = Path(file).parent if Path(file).stem == "__init__" else Path(file)
    if is_release(folder, package):
        return version
    code = {path for path in (folder, *folder.rglob("*")) if _CODE.search(path.name) and path.is_file()}
    return f"{version}{'.' if '+' in version else '+'}{fingerprint(code | _libraries(name))}"


def dependencies(package: str) -> dict[str, str]:
    """The versions of the other packages that a target has imported."""
    versions = {name: getattr(sys.modules.get(name), "__version__", "") for name in _DEPENDENCIES}
    return {name: str(version) for name, version in versions.items() if version and name != package}
