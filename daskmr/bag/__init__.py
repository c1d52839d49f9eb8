"""`Bag` and `Item`: Dask's collections, holding a plan."""

from daskmr.bag.bag import Bag
from daskmr.bag.item import Item
from daskmr.bag.sources import from_dask_bag, from_sequence, from_splits, plan_of

__all__ = ["Bag", "Item", "from_dask_bag", "from_sequence", "from_splits", "plan_of"]
