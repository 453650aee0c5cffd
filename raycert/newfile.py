"""Creating a file that must not replace another, nor ever be seen half written."""

import os
import uuid
from pathlib import Path


def write_new(path: Path, content: bytes) -> bool:
    """Create `path` whole and return True, or leave what is there and return False."""
    staged = path.with_name(f".{uuid.uuid4().hex}.unfinished")
    try:
        with staged.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(staged, path)  # unlike a rename, it fails if the name is taken
        except OSError:
            if os.path.lexists(path):
                return False
            staged.rename(path)  # a volume without hard links
        return True
    finally:
        staged.unlink(missing_ok=True)
