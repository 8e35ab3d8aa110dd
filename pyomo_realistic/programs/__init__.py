"""Variables and rows as arrays, their scaling, and the way from and to Pyomo."""
