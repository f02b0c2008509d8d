"""Writing a project as tables or as TensorBoard's events. See docs/guides/import-export.md."""
