"""Whether a target's answer is one that the spec permits."""
