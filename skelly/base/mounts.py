"""Noticing filesystems that several machines share, where SQLite's locks cannot be trusted."""

from __future__ import annotations

import os
import re
from pathlib import Path

from skelly.base import settings

_SHARED_TYPES = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "9p", "ceph", "glusterfs", "lustre", "gpfs"}
    | {"beegfs", "panfs", "pvfs2", "gfs2", "ocfs2", "wekafs", "dvs", "davfs", "virtiofs", "fuse"}
)
# Most FUSE filesystems are remote (sshfs, s3fs, gcsfuse, rclone), so the local ones are listed.
_LOCAL_FUSE_TYPES = frozenset({"fuse.fuse-overlayfs", "fuse.gocryptfs", "fuse.encfs"})
# A mounted bucket makes its folders' times up, and SMB and FAT do not always keep them.
_DATING_TYPES = frozenset(
    {"nfs", "nfs4", "lustre", "gpfs", "ceph", "beegfs", "gfs2", "ocfs2"}
    | {"ext3", "ext4", "xfs", "btrfs", "zfs", "tmpfs", "overlay"}
)


def is_shared(path: Path) -> bool:
    """Say whether a project is on a shared filesystem. `$SKELLY_SHARED_FS` overrides the mount."""
    chosen = settings.switch(settings.SHARED_FS)
    return is_network_mount(path) if chosen is None else chosen


def is_network_mount(path: Path) -> bool:
    """Look a path up in Linux's mount table, or recognise a Windows share."""
    if (kind := _type_of(path)) is None:
        return os.path.realpath(path).startswith("\\\\")
    return kind in _SHARED_TYPES or (kind.startswith("fuse.") and kind not in _LOCAL_FUSE_TYPES)


def dates_folders(path: Path) -> bool:
    """Say whether a folder's times are known to change whenever a name in it does."""
    return _type_of(path) in _DATING_TYPES


def _type_of(path: Path) -> str | None:
    try:
        table = os.fsdecode(Path("/proc/self/mounts").read_bytes())
    except OSError:
        return None
    return filesystem_type(os.path.realpath(path), table)


def filesystem_type(real_path: str, mount_table: str) -> str:
    """Return the type of the deepest, latest mount that holds a path."""
    deepest, kind = "", ""
    for line in mount_table.split("\n"):
        fields = line.split(" ")
        if len(fields) < 3:
            continue
        point = fields[1]
        if "\\" in point:  # Seldom, and compiling the pattern costs more than all the rest.
            point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point)
        point = point.rstrip("/") + "/"
        if f"{real_path}/".startswith(point) and len(point) >= len(deepest):
            deepest, kind = point, fields[2]
    return kind
