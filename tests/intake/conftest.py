import zipfile

import numpy as np
import onnx.parser
import pytest

HEADER = '<ir_version: 8, opset_import: ["" : 18]>\n'
PAD_POOL = """g (float[1,1,2,2] x) => (float[1,1,2,2] y) <int64[8] p = {0,0,0,1,0,0,0,0}> {
  t = Pad (x, p)
  y = MaxPool <kernel_shape = [1, 2]> (t)
}
"""


@pytest.fixture
def text():
    return HEADER + PAD_POOL


@pytest.fixture
def parse():
    return lambda graph, opset=18: onnx.parser.parse_model(HEADER.replace("18", str(opset)) + graph)


@pytest.fixture
def model(parse):
    return parse(PAD_POOL)


@pytest.fixture
def x():
    return np.array([[[[-4, -3], [-2, -6.5]]]], np.float32)


@pytest.fixture
def write(tmp_path):
    """Saves text, bytes, a message, an array, or a dict of those as a zip."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for member, item in content.items():
                    archive.writestr(member, write("scratch/member", item).read_bytes())
        elif isinstance(content, np.ndarray):
            with path.open("wb") as file:
                np.save(file, content)
        elif isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            path.write_bytes(content.SerializeToString())
        return path

    return write
