"""One small file per target, and the worker process that hosts one. `base.py` says what such a file has.

These files run in the target's own environment, where padfuzz is not installed and Python may be as
old as 3.9. They import each other relatively and need only NumPy. Each imports its target only when its
adapter is constructed.

An error's signature names the file and the function that raised it, and for an error from native code that is
a function here. Stored findings hold such signatures, so do not rename a function that calls the target, and
do not move the call to another.
"""
