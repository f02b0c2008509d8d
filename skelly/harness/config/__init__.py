"""Config files, from their bytes to a tree of values. `flags` gives those to a script."""
