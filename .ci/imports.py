"""Fails if the Rust source files import each other in a circle, or if a folder holds too many of them."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"
MOST_FILES = 15

#: A path from the crate's root, such as ("engine", "pairs", "Pairs").
Name = tuple[str, ...]


def module_of(file: Path) -> Name:
    parts = file.relative_to(SOURCE).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def expand(tree: str) -> Iterator[Name]:
    """Each path in a tree such as `a::{b, c::{d, e}}`."""
    prefixes: list[Name] = [()]
    path: Name = ()
    for token in [*re.findall(r"\w+|[{},]", re.sub(r"\bas \w+", "", tree)), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token in ",}":
            yield from [prefixes[-1] + path] if path else []
            prefixes = prefixes[:-1] if token == "}" else prefixes
        path = () if token in "{,}" else (*path, token)


def imports(file: Path, visibility: str) -> list[Name]:
    """What a file takes from its own crate, in the statements that start with this pattern."""
    names = []
    for tree in re.findall(rf"^{visibility}use ((?:crate|super|self)::[^;]+);", file.read_text(), re.MULTILINE):
        for path in expand(tree):
            name = module_of(file)
            for step in path:
                name = {"crate": (), "super": name[:-1], "self": name}.get(step, (*name, step))
            names.append(name)
    return names


def home(name: Name, exports: dict[Name, list[Name]]) -> Name:
    """The module that defines an item, behind any re-exports."""
    module = next(name[:length] for length in range(len(name), -1, -1) if name[:length] in exports)
    sources = [each for each in exports[module] if each[-1:] == name[len(module) :][:1]]
    return home(sources[0], exports) if sources else module


def main() -> None:
    files = [file for file in SOURCE.rglob("*.rs") if file.name not in ("main.rs", "tests.rs")]
    for folder, count in Counter(file.parent for file in files).items():
        if count > MOST_FILES:
            sys.exit(f"{folder} has {count} source files; the most is {MOST_FILES}")
    exports = {module_of(file): imports(file, r"pub\S* ") for file in files}
    needs = {module_of(file): {home(name, exports) for name in imports(file, "")} for file in files}
    # At the greatest depth the nodes are files. Above it, each folder counts as one.
    for depth in range(max(map(len, needs)), 0, -1):
        graph: dict[Name, set[Name]] = {}
        for module, homes in needs.items():
            is_file = len(module) <= depth
            others = {each[:depth] for each in homes if is_file or each != module[: len(each)]}
            graph.setdefault(module[:depth], set()).update(others - {module[:depth]})
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            sys.exit("these import each other: " + " ← ".join("::".join(each) for each in error.args[1]))


if __name__ == "__main__":
    main()
