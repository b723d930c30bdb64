"""Whole jobs: runs, sweeps, replays and the rest. They print nothing."""
