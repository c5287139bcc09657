"""Sends rows down trees, and adds up their leaves."""
