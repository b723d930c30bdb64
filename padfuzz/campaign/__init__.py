"""The engine that the commands share: it hands cases to jobs, and keeps the counts and the findings."""
