"""From mismatches to causes: recognizing the known ones, and explaining the rest."""
