"""Shorter words that a title puts in place of others, where it has no room or has named the op already.

They are replaced in the finished phrases, since the same words occur in several of those.
"""

SHORT_NAMES = {"QuantizeLinear": "Q", "DequantizeLinear": "DQ"}
"""What these ops are called in a title that has no room for their names."""
WITHOUT_THE_OP = {
    "Pad mode": "mode",
    "Pad value": "fill value",
    "Pad axes": "axes",
    "Pad's axes input": "axes given",
}
"""By the words of a feature that name its op, those for a sentence that is about no other op."""
SHORTER_WORDS = {
    "an output of one spatial element": "a one-pixel output",
    "a shape computed from Shape": "a computed shape",
    "an input of unknown rank": "unknown input rank",
    "one symbolic axis beside static ones": "one symbolic axis",
}
"""By some words of a condition, those for a title that would else have no room for it."""
