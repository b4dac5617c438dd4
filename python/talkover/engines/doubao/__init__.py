"""ByteDance Doubao speech services."""
