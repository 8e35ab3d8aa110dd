"""Boxes, norm balls and unions of balls, in batches."""
