"""What the ops that only rearrange elements share."""
