"""Config files, from their bytes to the flags that they fill."""
