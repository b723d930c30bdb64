"""The engine that the commands share. It hands cases to jobs, and keeps the counts and the findings.

The main process and the jobs, which are other processes and may be on other machines, divide the work:

- In the main process, `engine` runs the loop. For each target, a queue decides which task comes next (see
  `schedule`), and a `tracker` keeps the findings. `filing` adds the new ones, and `closing` decides which
  of the stored ones are fixed. All of it ends up in a `report`.
- A job runs `tasks`. It keeps a `session` open for each target, whose `watchers` count what was tested.

`comparison` has the further work of `padfuzz compare`.
"""
