"""One small file per target, and the worker process that hosts one.

These files run in the target's own environment, where padfuzz is not installed and Python may be as
old as 3.9. They import each other relatively, need only NumPy, and import their target in `Adapter()`.
"""
