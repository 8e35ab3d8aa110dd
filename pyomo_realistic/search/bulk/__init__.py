"""Many small parts at once. With a price on each shared constraint they come apart, and are searched in batches."""
