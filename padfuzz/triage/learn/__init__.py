"""Stage 4: learning the trigger of a fault, by varying its example."""
