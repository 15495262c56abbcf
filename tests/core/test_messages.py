import ast

import pytest

from mmikl.errors import counted


@pytest.mark.parametrize(
    ("items", "words", "text"),
    [
        (1, "box[ is|es are] left out", "1 box is left out"),
        (0, "box[ is|es are] left out", "0 boxes are left out"),
        (["a", "b"], "the name[|s] of {} class[|es]", "the names of 2 classes"),
        (["a"], "the name[|s] of {} class[|es] in [0, 1]", "the name of 1 class in [0, 1]"),
    ],
)
def test_words_agree_with_their_count(items, words, text):
    assert counted(items, words) == text


def test_every_pair_of_forms_in_the_source_can_be_resolved(root):
    trees = (ast.parse(path.read_bytes()) for path in (root / "mmikl").rglob("*.py") if path.name != "errors.py")
    texts = [node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    forms = [text for text in texts if isinstance(text, str) and ("[|" in text or "|s " in text or "|es " in text)]
    assert len(forms) > 100 and [text for text in forms if "|" in counted(1, text)] == []
