"""The meaning of Resize."""
