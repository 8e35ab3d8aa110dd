"""The driver behind `SolverFactory("realistic")`."""
