"""What a model computes, and its bounds on and restriction to a neighbourhood. NumPy and SciPy only."""
