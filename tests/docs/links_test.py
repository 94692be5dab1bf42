"""links_test.py ROOT: each link between the manual's pages leads to a file, and to a heading of it.

So does each page that a comment in the code names.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def prose_of(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    for path, anchor in re.findall(r"\]\((?![a-z]+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{page}: there is no {path}"
        elif anchor and anchor not in anchors_of(target):
            yield f"{page}: {target.name} has no heading #{anchor}"


def missing_pages(source: Path, root: Path) -> Iterator[str]:
    for path in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text()):
        if not (root / path).exists():
            yield f"{source}: there is no {path}"


def main() -> None:
    root = Path(sys.argv[1])
    pages = [root / "README.md", *root.glob("docs/**/*.md"), *root.glob("bench/**/*.md")]
    folders = ("include", "examples", "bench", "tests")
    sources = [source for folder in folders for source in root.glob(f"{folder}/**/*.[ch]pp")]
    faults = [fault for page in pages for fault in broken_links(page)]
    faults += [fault for source in sources for fault in missing_pages(source, root)]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
