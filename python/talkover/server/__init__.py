"""The gateway: its settings, keys, store and HTTP interface."""
