"""What realism costs, and how far to trust a prediction."""
