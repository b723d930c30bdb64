"""What padfuzz knows of the ops that its interpreter lacks, which it meets only in users' models."""
