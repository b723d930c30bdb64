"""Disturbing a model: moving each value that a runtime might round a little, at random.

`rounding.py` runs the disturbed model. `noise.py` writes the nodes that do the moving.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padfuzz.graphs.declarations import Feeds
from padfuzz.graphs.network import Namer, Network
from padfuzz.judge.noise import NoiseNodes
from padfuzz.ops import ops_with
from padfuzz.ops.core.traits import Trait

_SHORT_FLOATS: dict[int, float] = {onnx.TensorProto.FLOAT16: 2e-3, onnx.TensorProto.BFLOAT16: 1.6e-2}
_NOISE: dict[int, float] = {onnx.TensorProto.FLOAT: 3e-5, onnx.TensorProto.DOUBLE: 3e-5, **_SHORT_FLOATS}
"""By type, the most that a value is moved, relative to its size. For float32 it is several times what a sum
of 5,000 terms loses. float64 gets the same, since attributes and many kernels are float32. The short floats
get two steps."""
_INTERPOLATION_NOISE = 2e-4  # A float32 coordinate on an axis of 1,000 elements is off by a third of this.
_APPROXIMATION_NOISE = 1e-6  # Absolute. It is only added, so that a probability stays positive.
_EIGHT_BITS = (onnx.TensorProto.UINT8, onnx.TensorProto.INT8)
_STEP_NOISE = 0.55
"""In steps. It moves one quantized value in eleven by a step, which is as much noise as quantizing adds."""
_QUANTIZATION_SINCE = 10  # The first opset with QuantizeLinear, which the noise for 8 bits needs.


def relative_noise(dtype: np.dtype) -> float:
    """The most that a float of this type is moved, relative to its size."""
    return _NOISE[helper.np_dtype_to_tensor_dtype(dtype)]


class Disturbance:
    """Which values of a model to move, and how far.

    The operands of a node that rounds are moved as well as its results. That gives an element in which large
    terms cancel the error of those terms. Constants, and sizes that are computed in floats, are left alone,
    except the coordinates at which an op interpolates: it scales those before it uses them.
    """

    def __init__(self, network: Network, inputs: Feeds) -> None:
        self._network = network
        self._inputs = inputs
        self._types = {name: found.tensor_type.elem_type for name, found in network.types.items()}
        for name, x in network.small_constants.items():  # Inference lists no type for these.
            if x.dtype in (np.float16, np.float32, np.float64):
                self._types[name] = helper.np_dtype_to_tensor_dtype(x.dtype)
        self._noise: dict[str, float] = {}
        """By value, how far it is moved: relative to its size for a float, and in steps for 8 bits."""
        self._approximated: set[str] = set()
        """The results of ops such as Sigmoid, which runtimes only approximate."""
        for i in network.live:
            interpolates = network.nodes[i].op in ops_with(Trait.INTERPOLATES)
            samples_data = interpolates and any(name in network.data_values for name in network.writes[i])
            for name in self._rounded_by(i):
                if name in network.data_values or samples_data:
                    self._choose_noise(name, i)
        self.is_coarse = any(self._types[name] in (*_SHORT_FLOATS, *_EIGHT_BITS) for name in self._noise)
        """Some value is rounded to 8 or 16 bits."""

    def _rounded_by(self, i: int) -> list[str]:
        """The values to move for one node: its outputs and float operands, unless its op is exact."""
        op = self._network.nodes[i].op
        written = self._network.writes[i]
        read = self._network.reads[i]
        if op in ops_with(Trait.CASTS):
            return [name for name in written if self._types.get(name) in _SHORT_FLOATS]
        if op in ops_with(Trait.EXACT):
            return []
        operands = read[:1] if op in ops_with(Trait.SIZED_BY_FLOATS) else read
        return [*written, *(name for name in operands if self._types.get(name) in _NOISE)]

    def _choose_noise(self, name: str, i: int) -> None:
        """Sets how far a value that this node reads or writes is moved."""
        op = self._network.nodes[i].op
        elem_type = self._types.get(name, onnx.TensorProto.UNDEFINED)
        if elem_type in _NOISE:
            least = _INTERPOLATION_NOISE if op in ops_with(Trait.INTERPOLATES) else 0
            self._noise[name] = max(_NOISE[elem_type], least, self._noise.get(name, 0))
            if op in ops_with(Trait.APPROXIMATED) and name in self._network.writes[i]:
                self._approximated.add(name)
        is_quantized = elem_type in _EIGHT_BITS and self._network.case.opset >= _QUANTIZATION_SINCE
        if is_quantized and name == self._network.writes[i][0]:  # A further output is a zero point.
            self._noise[name] = _STEP_NOISE

    def applied(self, seed: int) -> tuple[onnx.ModelProto, Feeds]:
        """The disturbed model, and its inputs."""
        rng = np.random.default_rng(seed)
        fresh = Namer(self._network.model, "noise")
        model = onnx.ModelProto()
        model.CopyFrom(self._network.model)
        del model.graph.node[:]
        for proto in self._network.protos:
            node = model.graph.node.add()
            node.CopyFrom(proto)
            for position, name in enumerate(proto.output):
                if name in self._noise:
                    exact = fresh(name)
                    node.output[position] = exact
                    model.graph.node.extend(self._moving(exact, name, rng, fresh))
        inputs = dict(self._inputs)
        for name in sorted(inputs.keys() & self._noise.keys()):
            inputs[name] = self._moved(inputs[name], name, rng)
        for tensor in model.graph.initializer:
            if tensor.name in self._noise and tensor.name not in inputs:
                moved = self._moved(numpy_helper.to_array(tensor), tensor.name, rng)
                tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
        return model, inputs

    def _moved(self, x: np.ndarray, name: str, rng: np.random.Generator) -> np.ndarray:
        """The value of an input or an initializer, with its noise."""
        with np.errstate(over="ignore"):
            return np.asarray(x * (1 + self._noise[name] * rng.uniform(-1, 1, x.shape)), x.dtype)

    def _moving(self, exact: str, name: str, rng: np.random.Generator, fresh: Namer) -> list[onnx.NodeProto]:
        """The nodes that make `name` from `exact`."""
        noise = NoiseNodes(self._network.case.opset, rng, partial(fresh, name))
        elem_type = self._types[name]
        if elem_type in _EIGHT_BITS:
            noise.move_quantized(exact, elem_type, self._noise[name])
        else:
            absolute = _APPROXIMATION_NOISE if name in self._approximated else 0.0
            noise.move_float(exact, elem_type, self._noise[name], absolute)
        noise.nodes[-1].output[0] = name
        return noise.nodes
