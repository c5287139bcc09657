"""Channels from a pretrained network."""
