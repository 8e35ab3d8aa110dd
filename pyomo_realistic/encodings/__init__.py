"""Forms, norms and regions as rows. The only part that imports OMLT."""
