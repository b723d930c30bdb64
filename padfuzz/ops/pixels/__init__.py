"""What the ops that move pixels share: between channels and space, or into a larger image."""
