import ast
from collections import defaultdict
from pathlib import Path

import torchentropy


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in Path(torchentropy.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(path)
    assert "Extractor" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
