"""Importing from MLflow."""
