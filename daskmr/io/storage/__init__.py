"""Files and stores: paths, listing, codecs, splits, and what tasks keep in scratch space."""
