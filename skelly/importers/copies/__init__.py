"""One run that its tool wrote in several formats."""
