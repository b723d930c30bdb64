"""The parts of a user's model that get judged: the whole if it is small, and else its regions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import onnx

from padfuzz.commands import whole_model
from padfuzz.errors import InputError
from padfuzz.interpreter import Invalid, Undefined, Unknown
from padfuzz.interpreter.trial import Trial
from padfuzz.judge.target import Target
from padfuzz.model.decode import decode
from padfuzz.ops import OPS
from padfuzz.reduce.regions import Dataflow, Region, narrowed

Inputs = dict[str, np.ndarray]
_SMALL = 12  # Error bounds grow with each layer, so a deeper model is judged region by region.


class ModelParts:
    """For one set of inputs. What is worked out here serves every target."""

    def __init__(
        self, model: onnx.ModelProto, inputs: Inputs, reference: Target, notices: list[str], strict: bool
    ) -> None:
        self.model, self.inputs, self.reference = model, inputs, reference
        self.notices, self.strict = notices, strict
        self.graph = Dataflow(decode(model, inputs))

    @cached_property
    def whole(self) -> Trial | None:
        case = self.graph.case
        if len(self.graph.work) > _SMALL or any(node.op not in OPS for node in case.nodes):
            return None
        try:
            return Trial(case._replace(source=self.model.SerializeToString()), strict=self.strict)
        except Invalid as error:
            raise InputError(f"The model is not valid ONNX, so no target can be blamed: {error}.") from error
        except Undefined as error:
            self.notices.append(f"The spec gives this model no answer ({error}), so nobody is accused.")
        except Unknown as error:
            self.notices.append(f"The model has {error}, which the interpreter does not cover.")
        return None

    def trial_of(self, region: Region, values: Inputs) -> Trial | None:
        try:
            return Trial(self.graph.case_of(region, values), strict=self.strict)
        except (Invalid, Undefined, Unknown, KeyError):
            return None

    @cached_property
    def _fed_regions(self) -> list[tuple[Region, Inputs]]:
        regions = self.graph.regions()
        names = [name for region in regions for name in region.inputs]
        values = whole_model.flowing_values(self.reference, self.model, self.inputs, names)
        if not isinstance(values, str):
            return [(region, values) for region in regions]
        self.notices.append(
            f"onnxruntime does not run the whole model ({values}), so its parts got made-up data."
        )
        return [
            (region, made)
            for made in whole_model.made_up_values(self.model, self.inputs, names)
            for region in regions
        ]

    def trials(self) -> Iterator[Trial]:
        if self.whole:
            yield self.whole
        else:
            yield from filter(None, (self.trial_of(region, values) for region, values in self._fed_regions))

    def disagreement(self, target: Target) -> tuple[str | None, Trial | None]:
        """How and where the target disagrees with onnxruntime, if it does, and that part's trial."""
        graph, model = self.graph, self.model
        how = whole_model.disagreement(target, self.reference, model, self.inputs)
        if not how:
            return how, None
        names = [name for i in graph.work for name in graph.case.nodes[i].outputs if name]
        values = whole_model.flowing_values(self.reference, model, self.inputs, names)
        if isinstance(values, str):
            return how, None

        def disagrees(nodes: list[int]) -> bool:
            region = graph.region(nodes)
            inputs = {name: values[name] for name in region.inputs}
            return bool(
                whole_model.disagreement(
                    target, self.reference, whole_model.part_of(model, graph, region, values), inputs
                )
            )

        nodes = narrowed(graph.work, disagrees)
        if not disagrees(nodes):
            return how, None
        labels = [f"{model.graph.node[i].op_type} {model.graph.node[i].name or i!r}" for i in nodes]
        place = " → ".join(labels if len(labels) < 5 else [labels[0], "…", labels[-1]])
        return f"{how}, at {place}", self.trial_of(graph.region(nodes), values)
