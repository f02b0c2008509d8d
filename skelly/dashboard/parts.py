"""The parts of the dashboard, in the order in which a report file gives them room."""

from __future__ import annotations

from skelly.dashboard.answers import curves, judging, media, overview, trial

PARTS = {"overview": overview, "judging": judging, "curves": curves, "trial": trial, "media": media}
ANSWERS = {name: answer for part in PARTS.values() for name, answer in part.ANSWERS.items()}
