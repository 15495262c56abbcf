import pytest
import torch

from mmikl.networks.precision import chosen_layout, chosen_precision, gains_from_bfloat16


@pytest.mark.parametrize(
    ("abilities", "gains"),
    [
        (dict(cpu_name="AMD EPYC 9B45", avx512_bf16=True, amx_bf16=False), True),
        (dict(cpu_name="AMD EPYC 7B13", avx512_bf16=False, amx_bf16=False), False),
        (dict(cpu_name="Intel Xeon", avx512_bf16=True, amx_bf16=True), True),
        (dict(cpu_name="Intel Xeon", avx512_bf16=True, amx_bf16=False), False),
        ({}, False),
    ],
)
def test_bfloat16_is_chosen_only_where_it_is_faster(abilities, gains):
    assert gains_from_bfloat16(abilities) is gains


@pytest.mark.parametrize(("replaced", "layout"), [([], torch.contiguous_format), (["mmcv._ext"], torch.channels_last)])
def test_a_compiled_op_is_never_given_channels_last_maps(replaced, layout, monkeypatch):
    from mmcv.ops import RoIAlign

    monkeypatch.setattr("mmikl.networks.precision.stand_ins", lambda: replaced)
    assert chosen_layout(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), RoIAlign(7))) == layout
    assert chosen_layout(torch.nn.Conv2d(3, 4, 3)) == torch.channels_last


def test_standardised_weights_stay_contiguous():
    from mmcv.cnn import ConvWS2d

    layer = ConvWS2d(3, 4, 3)
    assert layer.to(memory_format=chosen_layout(layer))(torch.ones(1, 3, 3, 3)).shape == (1, 4, 1, 1)


def test_amp_is_recorded_as_float16():
    assert chosen_precision("auto", torch.device("cuda"), amp="float16") == "float16"
