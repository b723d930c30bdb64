"""One module for each command that judges cases. They yield reports and print nothing."""
