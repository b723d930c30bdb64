"""What is known about several families of ops at once."""
