"""A model of a xiaozhi-esp32 device."""
