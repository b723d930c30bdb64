"""A user's model as a graph: how its nodes are connected, and some of them cut out as a model."""
