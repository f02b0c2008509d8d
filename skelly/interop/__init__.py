"""Other tools: importers, exporters and framework loggers."""
