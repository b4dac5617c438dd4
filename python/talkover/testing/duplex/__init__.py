"""A stand-in for Doubao Realtime Duplex."""
