"""Reading other trackers' files into a project. See docs/guides/import-export.md."""
