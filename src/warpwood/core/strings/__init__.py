"""Strings and integer sequences: how they are read, held on a device, and returned."""
