"""What `reopen` needs to score a trial that is still training, or will be again."""
