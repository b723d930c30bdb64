"""What the pools and the convolutions share."""
