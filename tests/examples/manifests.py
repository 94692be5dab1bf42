"""Tells from outside how far a job has come."""
from pathlib import Path


def newest_manifest(directory: Path) -> int:
    """A start raises it by one, and so does each checkpoint."""
    names = directory.glob("manifest-" + "[0-9]" * 12)
    return max((int(path.name.removeprefix("manifest-")) for path in names), default=0)
