"""How user code reaches workers."""
