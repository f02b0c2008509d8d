"""One front end, as a file that can be mailed and as a live dashboard."""
