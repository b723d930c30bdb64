"""A finding as a test or a report that needs no padfuzz."""
