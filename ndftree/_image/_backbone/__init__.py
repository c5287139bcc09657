"""Channels from a pretrained network.

A `Backbone` finds and checks the weights, and an `Embedding` runs it over fixed windows. A linear
`Head` turns its features into a channel for each class. A model stores the head, not the network.
"""
