"""What the smooth element-wise functions share: their formulas, and how far a runtime may be from them."""
