"""Telling a published release from a local build that has the same version string. This runs in the worker.

A patched build must not be taken for the release, so its version gets a hash of its code.
"""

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
_DEPENDENCIES = (
    "numpy",
    "onnx",
    "onnx_ir",
    "onnxruntime",
)  # Their versions have been seen to change results.
_CODE_FILE = re.compile(r"\.(py|dylib|so[.\d]*)$")


def _module_of(package: str) -> str:
    return _MODULES.get(package, package.replace("-", "_"))


def fingerprint(paths: Iterable[Path]) -> str:
    """A short hash of these files' contents. Their names and their order do not matter."""
    hashes = sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:8]


def _is_as_installed(path: Path, row: list[str], installed_at: float) -> bool:
    """Whether a file still matches its row in the wheel's RECORD, which is (path, METHOD=HASH, size)."""
    if not path.exists():
        return False
    method, _, recorded_hash = row[1].partition("=")
    if not recorded_hash:
        return True
    status = path.stat()
    if status.st_mtime <= installed_at and str(status.st_size) == row[2]:
        return True  # It has not been touched, so a large library need not be read.
    digest = hashlib.new(method, path.read_bytes()).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=") == recorded_hash


def _record_file(site_packages: Path, package: str) -> Path | None:
    """The RECORD in which an installer listed the package's files, if there is one."""
    prefix = f"{package.replace('-', '_')}-"
    for record in site_packages.glob("*.dist-info/RECORD"):
        if record.parent.name.lower().startswith(prefix):
            return record
    return None


def is_release(folder: Path, package: str) -> bool:
    """Whether the code in this folder came from a package index, and has not been changed since."""
    by_conda = Path(sys.prefix) in folder.parents and any(Path(sys.prefix).glob(f"conda-meta/{package}-*"))
    site_packages = folder.parents[_module_of(package).count(".")]
    record = _record_file(site_packages, package)
    if record is None:
        return by_conda
    # This file marks an install from a path or a URL. conda's own packages are built that way too.
    if record.with_name("direct_url.json").exists() and not by_conda:
        return False
    inside = f"{folder.relative_to(site_packages).as_posix()}/"
    rows = csv.reader(record.read_text("utf-8").splitlines())
    code_rows = [row for row in rows if row and row[0].startswith(inside) and _CODE_FILE.search(row[0])]
    if not code_rows:
        return False
    installed_at = record.stat().st_mtime
    return all(_is_as_installed(site_packages / row[0], row, installed_at) for row in code_rows)


def _libraries(name: str) -> set[Path]:
    """The loaded shared libraries that are named after a module.

    A source build often keeps its compiled part outside its Python package.
    """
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
    code = {path for path in (folder, *folder.rglob("*")) if _CODE_FILE.search(path.name) and path.is_file()}
    separator = "." if "+" in version else "+"  # A version may have only one local part, after a plus sign.
    return f"{version}{separator}{fingerprint(code | _libraries(name))}"


def dependencies(package: str) -> dict[str, str]:
    """The versions of the other packages that a target has imported."""
    versions = {name: getattr(sys.modules.get(name), "__version__", "") for name in _DEPENDENCIES}
    return {name: str(version) for name, version in versions.items() if version and name != package}
