"""The main process's state for one target: what is still to do, and where each task's result goes."""
