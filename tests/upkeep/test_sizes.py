import os

from skelly.upkeep.sizes import freed_bytes


def test_a_hard_link_counts_once_and_only_if_none_remains(tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    (folder / "a").write_bytes(bytes(100))
    os.link(folder / "a", folder / "b")
    (tmp_path / "outside").write_bytes(bytes(7))
    (folder / "link").symlink_to(tmp_path)
    assert freed_bytes([folder]) == 100
    assert freed_bytes([folder / "a", folder / "a"]) == 0
