"""Superseded by `screen`, and kept until the last caller has moved."""

from skelly.report.terminal.screen import path_fields as path_fields
