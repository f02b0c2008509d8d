"""What `runtime` keeps one of for the whole process. Nothing here has state of its own."""
