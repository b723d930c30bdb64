"""Observers of screened cases, which count what a campaign has really tested of its target."""
