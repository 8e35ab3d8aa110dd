"""Variables and constraints as arrays, their scaling, and the way from and to Pyomo."""
