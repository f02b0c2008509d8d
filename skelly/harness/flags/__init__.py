"""A script's flags and skelly's own, and the values that a command line and a config give them."""
