"""A whole agent's job: upload a project, make 200 tool calls in it, and download it."""

import random
from pathlib import Path

from runner import Step, execute

FOLDERS, FILES = 15, 300
CALLS = {"read": 60, "edit": 40, "execute": 40, "write": 20, "ls": 20, "grep": 20}

Tree = dict[str, str]


def source(number: int, functions: int) -> str:
    """With no last line end, which some sandboxes' reads would drop."""
    body = "".join(f"def step_{n}(value):\n    return value * {n} + LIMIT_{number}\n\n\n" for n in range(functions))
    return f"LIMIT_{number} = 0\n\n\n{body}# The end of module {number}."


def project() -> Tree:
    return {f"package{n % FOLDERS}/module{n}.py": source(n, 10 + n * 37 % 140) for n in range(FILES)}


def tool_calls(root: str) -> tuple[list[Step], Tree]:
    """The same calls every time, each with its right result, and the tree that they leave."""
    chance, tree, steps = random.Random(1), project(), []
    calls = [call for call, count in CALLS.items() for _ in range(count)]
    chance.shuffle(calls)
    for number, call in enumerate(calls, start=FILES):
        name = chance.choice(list(tree))
        folder, path, first_line = name.split("/")[0], f"{root}/{name}", tree[name].split("\n")[0]
        match call:
            case "read":
                steps.append(Step(call, [path], tree[name]))
            case "edit":
                changed = f"{first_line.split()[0]} = {number}"
                tree[name] = tree[name].replace(first_line, changed)
                steps.append(Step(call, [path, first_line, changed]))
            case "execute":
                steps.append(execute(f"wc -c <{path}", f"{len(tree[name])}\n"))
            case "write":
                name = f"{folder}/module{number}.py"
                tree[name] = source(number, 40)
                steps.append(Step(call, [f"{root}/{name}", tree[name]]))
            case "ls":
                names = sorted(other.split("/")[1] for other in tree if other.startswith(f"{folder}/"))
                steps.append(Step(call, [f"{root}/{folder}"], names))
            case "grep":
                steps.append(Step(call, [first_line, root], [f"{path}:1:{first_line}"]))
    return steps, tree


def write_tree(folder: Path, tree: Tree) -> None:
    for name, content in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def read_tree(folder: Path) -> Tree:
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}
