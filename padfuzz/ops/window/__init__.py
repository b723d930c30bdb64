"""What the pools and the convolutions share: their meaning, drawing, features and misreadings.

A *window* is the part of the input that one output element is computed from, and a *tap* is one position in
it.
"""
