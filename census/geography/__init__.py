"""The areas that there are: levels, keys, states, counties and names."""
