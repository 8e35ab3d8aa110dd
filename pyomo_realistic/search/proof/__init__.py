"""Bounds. Nothing else may lower one."""
