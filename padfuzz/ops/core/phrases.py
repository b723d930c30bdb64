"""What a title calls a set of a feature's values, in the words of a bug report."""

PHRASES: dict[str, dict[str, str]] = {
    "data": {
        "negative mixed": "negative inputs",
        "mixed": "inputs of both signs",
        "empty": "an empty input",
        "nonfinite": "inf or NaN inputs",
    },
    "constants": {
        "input": "an operand that is a graph input",
        "node": "Constant nodes",
        "initializer node": "constant operands",
    },
    "longest_axis": {"ge8": "an axis of 8 or more"},
}
"""`Feature.phrases` for the features that any step has, by id."""
