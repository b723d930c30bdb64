"""Comparing two model files, for `audit A --against B`. Here A is the *original* and B the *rewritten* model.

| Module | Job |
|---|---|
| `reading` | Reads a model as it is written, without the repairs of `intake`. |
| `interface` | Compares the declared inputs and outputs. |
| `execution` | Runs a model on plain onnxruntime, and keeps every tensor. |
| `closeness` | Tells rounding from a real difference. |
| `counterparts` | Finds the original's tensor that a rewritten one stands for. |
| `lockstep` | Follows both models tensor by tensor. |
| `partings` | Decides which differences count, and names their first nodes. |
| `probing` | Tries the rewritten nodes on other data. |

`commands/against.py` puts these together, and fills in the report.
"""
