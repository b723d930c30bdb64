"""The forms in which a strategy takes its limits."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings

from padfuzz.errors import InputError
from padfuzz.strategies import cases, chain, chains, single_nodes

STRATEGIES = [partial(chain, "Relu"), partial(single_nodes, ops="MaxPool"), cases, chains]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("dtypes", ["float32", [np.float32], np.dtype("f")])
def test_one_value_stands_for_a_list_of_it(strategy, dtypes):
    @settings(max_examples=2, deadline=None, database=None, derandomize=True)
    @given(strategy(opsets=13, ranks=4, dtypes=dtypes, max_size=None))
    def check(example):
        assert example.model.opset_import[0].version == 13
        assert next(iter(example.inputs.values())).ndim == 4

    check()


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "limit", [{"opsets": "13"}, {"ranks": [4.0]}, {"dtypes": [1]}, {"max_size": [3]}, {"opset": 13}]
)
def test_a_limit_of_the_wrong_form_is_named(strategy, limit):
    with pytest.raises(InputError, match=next(iter(limit))):
        strategy(**limit)
