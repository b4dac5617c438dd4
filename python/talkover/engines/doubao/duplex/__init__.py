"""Doubao Realtime Duplex."""
