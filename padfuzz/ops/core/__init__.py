"""The interface that every op implements, and the parts that it is built from."""
