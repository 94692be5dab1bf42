"""Holds the headers to the layout and the dependencies that docs/architecture.md gives."""

import re
import sys
import unittest
from pathlib import Path

INCLUDE = Path(sys.argv.pop(1))
FOLDERS = (
    "core executor future order files channel checkpoint flow results shuffle testing adapters".split()
)
STANDARD_LIBRARY_ONLY = FOLDERS[: FOLDERS.index("channel")]
HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.hpp"))
# Besides these, tidegate/NAME.hpp and tidegate/adapters/NAME.hpp include a whole folder.
PUBLIC = [
    header
    for header in HEADERS
    if "/detail/" not in header and not (INCLUDE / header).with_suffix("").is_dir()
]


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


def declares_public_names(header: str) -> bool:
    """Whether it has code directly in namespace tidegate, other than forward declarations."""
    namespaces: list[str] = []
    for line in (INCLUDE / header).read_text().splitlines():
        if opened := re.fullmatch(r"namespace ([\w:]+) \{", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif namespaces == ["tidegate"] and not re.fullmatch(r"|template <.*>|\w+ \w+;", line):
            return True
    return False


def shows_its_use(header: str) -> bool:
    opening = (INCLUDE / header).read_text().partition("#pragma once")[0]
    return "\n//     " in opening


class Layout(unittest.TestCase):
    def test_a_folder_includes_only_those_above_it(self) -> None:
        for header in HEADERS:
            for other in set(includes_of(header)) & set(HEADERS):
                with self.subTest(header=header, includes=other):
                    user, used = folder_of(header), folder_of(other)
                    if (header, other) == ("tidegate/checkpoint.hpp", "tidegate/flow/keyed_job.hpp"):
                        continue
                    self.assertLessEqual(FOLDERS.index(used), FOLDERS.index(user))
                    self.assertNotEqual((user, used), ("files", "order"))

    def test_the_first_folders_need_no_other_library(self) -> None:
        reached = reached_from(*(f"tidegate/{name}.hpp" for name in STANDARD_LIBRARY_ONLY))
        self.assertEqual([name for name in reached if name.startswith(("boost", "xxhash"))], [])

    def test_only_the_users_of_the_queue_need_boost(self) -> None:
        queue_users = ("queue", "lockfree", "channel_state_writer", "keyed_job", "dataflow",
                       "keyed_stream", "asio", "kafka/ends", "kafka/job.", "kafka/task")
        for header in PUBLIC:
            if not any(name in header for name in queue_users):
                with self.subTest(header=header):
                    self.assertFalse(any(name.startswith("boost") for name in reached_from(header)))

    def test_a_folder_shows_its_public_headers_alone(self) -> None:
        for header in filter(declares_public_names, HEADERS):
            self.assertIn(header, PUBLIC)
        self.assertEqual([header for header in PUBLIC if not declares_public_names(header)], [])

    def test_a_public_header_shows_its_use(self) -> None:
        self.assertEqual([header for header in PUBLIC if not shows_its_use(header)], [])


if __name__ == "__main__":
    unittest.main()
