"""`Bag` and `Item`: Dask's collections, holding a plan."""

from daskmr.api.bag.bag import Bag
from daskmr.api.bag.item import Item
from daskmr.api.bag.sources import from_dask_bag, from_sequence, from_splits, plan_of

__all__ = ["Bag", "Item", "from_dask_bag", "from_sequence", "from_splits", "plan_of"]
