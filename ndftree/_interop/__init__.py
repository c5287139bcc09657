"""Models from other libraries, and for other languages."""
