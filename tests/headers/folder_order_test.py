"""Holds the headers to the folder order and the dependencies that docs/architecture.md gives."""

import re
import sys
import unittest
from pathlib import Path

INCLUDE = Path(sys.argv.pop(1))
FOLDERS = (
    "core executor future order files channel checkpoint results shuffle testing adapters".split()
)
STANDARD_LIBRARY_ONLY = FOLDERS[: FOLDERS.index("channel")]
HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.hpp"))


def includes_of(header: str) -> list[str]:
    return re.findall(r'^#include [<"](.+)[>"]', (INCLUDE / header).read_text(), re.MULTILINE)


def folder_of(header: str) -> str:
    return header.split("/")[1].removesuffix(".hpp")


def reached_from(*headers: str) -> set[str]:
    reached: set[str] = set()
    waiting = list(headers)
    while waiting:
        header = waiting.pop()
        if header not in reached and header in HEADERS:
            waiting += includes_of(header)
        reached.add(header)
    return reached


class FolderOrder(unittest.TestCase):
    def test_a_folder_includes_only_those_above_it(self) -> None:
        for header in HEADERS:
            for other in set(includes_of(header)) & set(HEADERS):
                with self.subTest(header=header, includes=other):
                    user, used = folder_of(header), folder_of(other)
                    self.assertLessEqual(FOLDERS.index(used), FOLDERS.index(user))
                    self.assertNotEqual((user, used), ("files", "order"))

    def test_the_first_folders_need_no_other_library(self) -> None:
        reached = reached_from(*(f"tidegate/{name}.hpp" for name in STANDARD_LIBRARY_ONLY))
        self.assertEqual([name for name in reached if name.startswith(("boost", "xxhash"))], [])


if __name__ == "__main__":
    unittest.main()
