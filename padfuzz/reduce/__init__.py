"""Making a failing case small while it stays the same fault."""
