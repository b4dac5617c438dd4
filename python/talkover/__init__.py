"""A full-duplex voice gateway and library."""
