"""Configurations, their spread over seeds, and whether a lead is more than noise."""
