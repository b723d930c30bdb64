"""From mismatches to causes: recognizing known ones, and explaining new ones."""
