"""Good answers, without a proof."""
