"""What the reductions and the normalizations share: their axes, their sums, and means and variances."""
