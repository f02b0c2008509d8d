"""The parts of the dashboard, in the order in which a report file gives them room."""

from __future__ import annotations

from skelly.dashboard.answers import curves, judging, media, overview, trial

# Each with its share of the room.
PARTS = {
    "overview": (overview, 3),
    "judging": (judging, 1),
    "curves": (curves, 4),
    "trial": (trial, 2),
    "media": (media, 2),
}
ANSWERS = {name: answer for part, _ in PARTS.values() for name, answer in part.ANSWERS.items()}
