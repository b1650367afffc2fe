"""Fails if a Rust or Python module imports itself through another. Cargo already sees to that for crates.

A module and its own children count as one. A name that comes through a re-export counts as an import of
the module that defines it.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]


def expand(tree: str) -> Iterator[str]:
    """The paths in a `use` tree, such as `a::{b, c::{d}}`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        paths = [group[1] + item.strip() for item in group[2].split(",") if item.strip()]
        tree = tree[: group.start()] + ",".join(paths) + tree[group.end() :]
    return (path.strip() for path in tree.split(","))


def absolute(module: Module, path: str) -> Module:
    names = path.split(" as ")[0].split("::")
    if names[0] == "crate":
        return tuple(names[1:])
    while names and names[0] == "super":
        module = module[:-1]
        names.pop(0)
    return (*module, *names)


def rust_imports(source: Path) -> Iterator[tuple[Module, Module]]:
    code = {}
    for file in source.rglob("*.rs"):
        module = tuple(
            part for part in file.relative_to(source).with_suffix("").parts if part not in ("lib", "mod")
        )
        code[module] = re.sub(
            r'(?s)"(?:\\.|[^"\\\n])*"|//[^\n]*', "", file.read_text().split("#[cfg(test)]\nmod tests {")[0]
        )
    uses = {
        module: [
            absolute(module, path)
            for tree in re.findall(r"(?m)^\s*(?:pub\S* )?use ([^;]+);", text)
            for path in expand(tree)
        ]
        for module, text in code.items()
    }

    def home(path: Module) -> Module:
        size = max(size for size in range(len(path) + 1) if path[:size] in code)
        module, name = path[:size], path[size : size + 1]
        for used in uses[module] if name else ():
            defines = rf"\b(struct|enum|trait|type|fn|const) {name[0]}\b"
            is_in_glob = used[-1] == "*" and name != ("*",) and re.search(defines, code.get(used[:-1], ""))
            if used[-1:] == name or is_in_glob:
                return home(used[:-1] + name) if used[:-1] != module else module
        return module

    for module, text in code.items():
        inline = [absolute(module, path) for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", text)]
        for path in uses[module] + inline:
            yield module, home(path)


def python_imports(package: Path) -> Iterator[tuple[Module, Module]]:
    for file in package.glob("*.py"):
        for name in re.findall(r"from \.(?: import )?(\w+)", file.read_text()):
            yield (file.stem,), (name,)


def cycles(imports: Iterator[tuple[Module, Module]]) -> Iterator[str]:
    siblings: dict[Module, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for user, used in imports:
        for depth, (one, other) in enumerate(zip(user, used, strict=False)):
            if one != other:
                siblings[user[:depth]][one].add(other)
                break
    for parent, graph in siblings.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield " imports ".join("::".join((*parent, name)) for name in reversed(error.args[1]))


def main(root: Path) -> int:
    crates = [
        manifest.parent / "src" for depth in ("*", "*/*") for manifest in root.glob(f"{depth}/Cargo.toml")
    ]
    found = [(source, cycle) for source in crates for cycle in cycles(rust_imports(source))]
    package = root / "core/python/recoup"
    found += [(package, cycle) for cycle in cycles(python_imports(package))]
    for place, cycle in found:
        print(f"{place.relative_to(root)}: {cycle}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else ".")))
