import zipfile
from collections import OrderedDict
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader
from torch import nn

from mmikl import InputError
from mmikl.core.checkpoint import load_weights, read_checkpoint
from mmikl.openmmlab.scope import host_scope


def mmengine_checkpoint():
    meta = dict(sigmas=np.array([0.5, 1.5], np.float32), colours=np.zeros((0, 3), np.uint8), best=np.float64(3))
    return dict(state_dict=OrderedDict(w=torch.arange(3.0)), meta=meta, message_hub=HistoryBuffer([1.0, 3.0], [1, 1]))


class TouchesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


class ReachesForAnAttribute:
    def __reduce__(self):
        return getattr, (HistoryBuffer, "__init__")


@pytest.mark.parametrize("as_zip", [True, False])
def test_mmengine_checkpoints_are_read_in_both_containers(tmp_path, as_zip):
    torch.save(mmengine_checkpoint(), tmp_path / "a.pth", _use_new_zipfile_serialization=as_zip)
    read = read_checkpoint(tmp_path / "a.pth")
    assert read["state_dict"]["w"].tolist() == [0, 1, 2]
    assert read["meta"]["sigmas"].tolist() == [0.5, 1.5]
    assert read["message_hub"].mean() == 2


def test_plain_values_beside_the_weights_are_read(tmp_path):
    values = dict(seen={"a"}, device=torch.device("cpu"), dtype=torch.float16)
    torch.save(values, tmp_path / "a.pth")
    assert read_checkpoint(tmp_path / "a.pth") == values


def test_a_checkpoint_from_numpy_1_is_read(tmp_path):
    path = tmp_path / "a.pth"
    torch.save(mmengine_checkpoint(), path, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    assert b"numpy.core.multiarray" in path.read_bytes()
    assert read_checkpoint(path)["meta"]["best"] == 3


def test_the_hosts_loader_reads_its_own_checkpoints(tmp_path):
    torch.save(mmengine_checkpoint(), tmp_path / "a.pth")
    assert CheckpointLoader.load_checkpoint(str(tmp_path / "a.pth"))["message_hub"].max() == 3


@pytest.mark.parametrize("as_zip", [True, False])
def test_code_in_a_checkpoint_runs_only_when_trusted(tmp_path, as_zip):
    path, witness = tmp_path / "a.pth", tmp_path / "witness"
    torch.save(dict(extra=TouchesAFile(witness)), path, _use_new_zipfile_serialization=as_zip)
    with pytest.raises(InputError, match="--trust-weights"):
        read_checkpoint(path)
    assert not witness.exists()
    read_checkpoint(path, trusted=True)
    assert witness.exists()


@pytest.mark.parametrize("as_url", [False, True])
def test_the_hosts_loaders_run_no_code_in_a_step(tmp_path, monkeypatch, as_url):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    torch.save(dict(extra=TouchesAFile(tmp_path / "witness")), tmp_path / "bad.pth")
    torch.save(mmengine_checkpoint(), tmp_path / "zoo.pth", _use_new_zipfile_serialization=False)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    Thread(target=server.serve_forever, daemon=True).start()
    place, before = f"http://127.0.0.1:{server.server_port}" if as_url else tmp_path, dict(CheckpointLoader._schemes)
    with server, host_scope("mmengine"):
        assert CheckpointLoader.load_checkpoint(f"{place}/zoo.pth")["state_dict"]["w"].tolist() == [0, 1, 2]
        for name, message in {"bad": "would run", "none": "Cannot download" if as_url else "no such"}.items():
            with pytest.raises(InputError, match=message):
                CheckpointLoader.load_checkpoint(f"{place}/{name}.pth")
        server.shutdown()
    assert not (tmp_path / "witness").exists() and CheckpointLoader._schemes == before


class ForgesAnArray:
    def __reduce__(self):
        return np.ndarray, ((1,), "O", bytes(8))


def test_no_array_of_objects_comes_out_of_a_file(tmp_path):
    torch.save(dict(extra=ForgesAnArray()), tmp_path / "a.pth")
    assert read_checkpoint(tmp_path / "a.pth")["extra"].size == 0
    torch.save(dict(extra=np.array([None])), tmp_path / "a.pth")
    with pytest.raises(InputError, match="dtype"):
        read_checkpoint(tmp_path / "a.pth")


@pytest.mark.parametrize("content", [dict(state_dict=[]), dict(meta="x")])
def test_parts_of_another_type_are_refused(tmp_path, content):
    torch.save(content, tmp_path / "a.pth")
    with pytest.raises(InputError, match="is no dictionary"):
        read_checkpoint(tmp_path / "a.pth")


def test_getattr_reaches_only_the_statistics(tmp_path):
    torch.save(dict(extra=ReachesForAnAttribute()), tmp_path / "a.pth")
    with pytest.raises(InputError, match="__init__"):
        read_checkpoint(tmp_path / "a.pth")


def test_torchscript_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.pth", "w") as archive:
        archive.writestr("archive/constants.pkl", b"")
    with pytest.raises(InputError, match="TorchScript"):
        read_checkpoint(tmp_path / "a.pth")


@pytest.mark.parametrize("as_zip", [True, False])
@pytest.mark.parametrize("share", [0, 0.3, 0.98])
def test_a_truncated_file_gets_a_message(tmp_path, as_zip, share):
    path = tmp_path / "a.pth"
    torch.save(mmengine_checkpoint(), path, _use_new_zipfile_serialization=as_zip)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_checkpoint(path)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (dict(weight=torch.zeros(2, 2)), "lack 'bias'"),
        (dict(weight=torch.zeros(2, 2), bias=torch.zeros(2), more=torch.zeros(1)), "has no 'more'"),
        (dict(weight=torch.zeros(3, 2), bias=torch.zeros(3)), r"weight has the shape \(3, 2\)"),
    ],
)
def test_any_mismatch_is_an_error(state, message):
    with pytest.raises(InputError, match=message):
        load_weights(nn.Linear(2, 2), dict(state_dict=state), "a.pth")
