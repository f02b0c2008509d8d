"""Copying trials between a project folder and remote storage. See docs/guides/clusters.md."""
