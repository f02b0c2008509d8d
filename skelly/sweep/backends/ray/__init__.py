"""The Ray back end."""
