"""What is to be solved, and all that is derived from it before any search."""
