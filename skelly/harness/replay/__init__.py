"""Running an earlier trial again, or going on with it, from what it recorded."""
