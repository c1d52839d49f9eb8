"""Recognise each of the Bureau's layouts by its content, and hand over its columns as Arrow arrays."""
