"""Turns the bytes of row images into cells. Bytes that are no value raise ValueError."""
