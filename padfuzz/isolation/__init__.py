"""Running a target in a worker process, so that its crashes and hangs cannot end padfuzz."""
