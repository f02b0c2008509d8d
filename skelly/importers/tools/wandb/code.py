"""What a W&B run's folder tells of the code that it ran."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from skelly.folder.code.outline import outline_of
from skelly.importers.result_files import files_under
from skelly.importers.tools.wandb.session import RunFolder

_DIGEST_LENGTH = 16


def with_code(provenance: Mapping[str, Any], folder: RunFolder) -> dict[str, Any]:
    """Add a `code`, of the script's name, the commit, and what `save_code` kept."""
    code: dict[str, str] = {}
    for name in files_under(folder.files / "code"):
        if name.endswith(".py") and (path := folder.file(f"code/{name}")):
            code[name] = outline_of(path.read_bytes()).digest[:_DIGEST_LENGTH]
    if not code and (command := provenance.get("command")):
        script = command[2] if command[1] == "-m" and command[2:] else command[1]
        code[re.split(r"[/\\]", script)[-1]] = "not saved"
    if git := provenance.get("git"):
        patch = path.read_bytes() if (path := folder.file("diff.patch")) else b""
        parts = re.split(rb"(?m)^diff --git ", patch)
        edits = b"".join(x for x in parts if x.partition(b"\n")[0].rstrip().endswith(b".py"))
        edited = f"+{hashlib.sha256(edits).hexdigest()[:_DIGEST_LENGTH]}" if edits else ""
        code["the repository"] = git["commit"][:_DIGEST_LENGTH] + edited
    return {**provenance, "code": code} if code else dict(provenance)
