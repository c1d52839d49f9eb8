"""Imported by the process that embedded workers fork from, so that each starts with this done."""

from . import houses_for_sale, ranking  # noqa: F401
from .states import county_names, states

county_names()
states()
