"""The `daskmr census` commands."""

from .commands import census

__all__ = ["census"]
