"""Bytes in and out: stores, file formats, and the commit of an output folder."""
