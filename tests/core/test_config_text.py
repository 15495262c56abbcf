import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mmikl import InputError
from mmikl.core.config_text import config_text, read_config


@given(st.text())
@example("{{ fileDirname }}")
@example("{{{_base_.model}}}")
@example("{{$HOME:x}}")
@example("'); import os  # \"\n")
def test_any_name_stays_text(tmp_path_factory, name):
    config = dict(names=[name, (name,)], colours={f"{name}!": 1, 0: None}, nested=dict(long=[name] * 40, rate=1e-3))
    path = tmp_path_factory.mktemp("config") / "config.py"
    path.write_text(config_text(config), encoding="utf-8")
    assert read_config(path) == config


def test_a_broken_config_gets_a_message(tmp_path):
    (tmp_path / "config.py").write_text("model = dict(")
    with pytest.raises(InputError, match="cannot be read as a config"):
        read_config(tmp_path / "config.py")


def test_a_config_is_read_as_it_is_now_whatever_was_read_before(tmp_path, monkeypatch):
    texts = dict(
        heir="_base_ = ['plain.py']", asking="size = [__import__('os').getenv('SIZE')]", told="size = ['{{$SIZE:0}}']"
    )
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text)
    for size in "12":
        monkeypatch.setenv("SIZE", size)
        (tmp_path / "plain.py").write_text(f"size = [{size!r}]")
        for name in ("plain", *texts):
            read_config(tmp_path / f"{name}.py")["size"].append("spoilt")
            assert read_config(tmp_path / f"{name}.py") == dict(size=[size])
