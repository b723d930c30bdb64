"""Exports a finding as a bug report for the target's own tracker.

Its reader has never seen padfuzz. So it has none of padfuzz's words, and claims only what was observed.

| Module | Job |
|---|---|
| `report` | Puts the report together. |
| `summary` | Says what goes wrong. |
| `expected` | Says what should happen, and why. |
| `actual` | Says what happens. |
| `example` | Has what several of those say of the example. |
| `arrays` | Picks the outputs that are shown, and prints them. |
| `conditions` | Says when the fault was seen. |
| `observations` | Points out facts about an example or a result that are easy to miss. |
| `spec_text` | Quotes the spec on those conditions. |
| `names` | Calls targets, versions and passes what their projects call them, and links to the spec. |
| `evidence` | Finds a check by which a maintainer can see that an optimizer's result is wrong. |
| `script` | Writes the script. |
| `assertions` | Writes the script's comparison of outputs. |
"""

from padfuzz.export.issue.report import markdown, report

__all__ = ["markdown", "report"]
