"""Reading other trackers' files into a project. See docs/importing.md."""
