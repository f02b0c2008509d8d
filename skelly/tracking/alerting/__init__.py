"""Alerts: raising them, posting them to a webhook, and watching for trials that cannot."""
