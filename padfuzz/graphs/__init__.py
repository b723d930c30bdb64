"""A user's model as a graph, and parts of it as models of their own."""
