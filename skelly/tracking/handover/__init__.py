"""Sending the current trial along with work that goes to a thread, a pool or a process."""
