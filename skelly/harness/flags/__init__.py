"""A script's command line: from its signature or parser to parsed values."""
