"""How a reply takes being talked over, measured on synthetic clips."""
