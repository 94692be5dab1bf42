"""no_code_test.py SOURCE COMPILER...: the source, which only includes headers, makes no code."""

import subprocess
import sys
from pathlib import Path


def functions_in(compiled: Path) -> list[str]:
    listing = subprocess.check_output(["nm", "--demangle", "--defined-only", compiled], text=True)
    symbols = (line.split(maxsplit=2) for line in listing.splitlines())
    # Unless it optimises, g++ generates xxHash's static functions even where nothing uses them.
    return [name for _, kind, name in symbols if kind in "TtW" and not name.startswith("XXH")]


def main() -> None:
    source, compiler = Path(sys.argv[1]), sys.argv[2:]
    compiled = source.with_suffix(".o")
    subprocess.run([*compiler, "-O0", "-c", source, "-o", compiled], check=True)
    functions = functions_in(compiled)
    if source.parent.name == "adapters":  # the other library's headers may make code of their own
        functions = [name for name in functions if "tidegate" in name]
    if functions:
        ours_first = sorted(functions, key=lambda name: ("[clone" not in name, len(name)))
        sys.exit(
            f"{source} generates {len(functions)} functions. "
            "See 'Compile time' in docs/development.md.\n" + "\n".join(ours_first[:20])
        )


if __name__ == "__main__":
    main()
