"""One module for each command that judges cases. They make reports, which `cli` prints."""
