"""The solvers of subproblems, behind one protocol."""
