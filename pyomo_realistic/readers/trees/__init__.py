"""From any library's node arrays to a `TreeEnsemble` with exact thresholds."""
