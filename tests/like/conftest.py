import onnx
import pytest

from padfuzz.intake import from_memory
from padfuzz.interpreter.trial import from_plan
from padfuzz.like import blocks_of
from padfuzz.model.plan import Plan
from padfuzz.reduce.models import ModelWithInputs


@pytest.fixture
def parsed():
    """Makes a model of the text of a graph, with these arrays as further initializers."""

    def parse(text, opset=18, ir=8, imports="", **initializers):
        model = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["" : {opset}{imports}]> g {text}')
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(x, name) for name, x in initializers.items()
        )
        return model

    return parse


@pytest.fixture
def blocks(parsed):
    """Gives the blocks of the text of a graph, on made-up inputs."""

    def cut(*arguments, **keywords):
        submission = from_memory(parsed(*arguments, **keywords))
        return blocks_of(submission.as_written, submission.input_sets[0])

    return cut


@pytest.fixture
def written():
    """Gives the model and the inputs of a block's example or of a variant."""

    def write(result):
        if not isinstance(result, Plan):
            return result
        trial = from_plan(result)
        return ModelWithInputs(onnx.load_model_from_string(trial.model), trial.case.inputs)

    return write
