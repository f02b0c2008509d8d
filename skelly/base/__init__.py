"""What every part uses, and what knows nothing of projects: values, text, files and settings."""
