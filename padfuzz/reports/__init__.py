"""The files that a run leaves in the reports folder."""
