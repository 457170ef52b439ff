"""Replicates a busy database while killing, freezing and disconnecting every part of the way."""
