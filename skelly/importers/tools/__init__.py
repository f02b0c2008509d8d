"""One importer for each tool, as `importers.catalog` lists them."""
