"""The corpus on disk: one folder, called an entry, for each finding, in the ONNX backend-test layout.

| Module | Job |
|---|---|
| `finding` | The record that `finding.json` holds. |
| `layout` | The names and contents of an entry's folder and files. |
| `entry` | Reads one entry, and refuses a damaged one. |
| `migration` | Brings what earlier releases wrote up to the current format. |
| `corpus` | Finds, adds, updates and removes entries, under a lock. |
| `belongings` | Carries what a user added to an entry over to the entry that replaces it. |
| `history` | Records which versions of a target a finding fails and passes on. |
| `files` | Atomic writes, and the lock. |
"""
