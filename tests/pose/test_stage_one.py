"""KA-Net's options for Stage I, and the language model, which is a mock on this machine."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import mmikl
from mmikl.core.label_space import LabelSpace
from mmikl.pose.adapters.base import instance_labels
from mmikl.pose.methods import KANet
from mmikl.pose.methods.association import Triple
from mmikl.pose.methods.language_model import Endpoint, ask, parse_answer

SPACE = LabelSpace((("hip", "neck"), ("knee", "foot")))


def answer(*triples):
    return json.dumps(dict(triples=[dict(sources=sources, target=target) for *sources, target in triples]))


@pytest.fixture
def server(monkeypatch):
    mock = SimpleNamespace(requests=[], text=answer(("knee", "foot", "hip")), status=200, delay=0, body=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append((self.path, self.headers["Authorization"], sent))
            if mock.delay:
                return time.sleep(mock.delay)
            self.send_response(mock.status)
            self.end_headers()
            self.wfile.write(mock.body or json.dumps(dict(choices=[dict(message=dict(content=mock.text))])).encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("MMIKL_LLM_KEY", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        mock.url = f"http://127.0.0.1:{listening.server_port}/v1"
        yield mock
        listening.shutdown()


def test_the_names_and_the_key_go_to_the_endpoint(server, monkeypatch):
    monkeypatch.setenv("MMIKL_LLM_KEY", "secret")
    server.text = f"Certainly!\n```json\n{server.text}\n```"
    assert ask(Endpoint(server.url + "/", "small"), SPACE, 1) == [Triple(0, 3, 2)]
    ((path, key, sent),) = server.requests
    assert (path, key, sent["model"]) == ("/v1/chat/completions", "Bearer secret", "small")
    assert '["hip", "neck"]' in sent["messages"][0]["content"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [(dict(status=401), "401"), (dict(delay=1), "timed out"), (dict(body=b"[]"), "OpenAI-compatible")],
)
def test_a_failing_endpoint_gives_one_message(server, fault, message):
    vars(server).update(fault)
    with pytest.raises(mmikl.InputError, match=message):
        ask(Endpoint(server.url, "small", timeout=0.2 if server.delay else 30), SPACE, 1)


@pytest.mark.parametrize(
    "text",
    [
        "I cannot say.",
        answer(),
        answer(("knee", "tail", "hip")),
        answer(("knee", "knee", "hip")),
        answer(("knee", "neck", "hip")),
        answer(("hip", "knee", "foot")),
        answer(("knee", "hip")),
        answer(("knee", "foot", "hip"), ("knee", "foot", "neck")),
    ],
)
def test_a_wrong_answer_is_refused(text):
    with pytest.raises(mmikl.InputError, match="language model"):
        parse_answer(text, SPACE, 1)


def test_a_lone_new_keypoint_takes_an_old_source():
    assert parse_answer(answer(("neck", "knee", "hip")), LabelSpace((("hip", "neck"), ("knee",))), 1) == [
        Triple(0, 2, 1)
    ]


def test_the_endpoint_is_called_only_when_asked_for(started, server):
    server.text, llm = answer(("left_knee", "right_knee", "pelvis")), dict(url=server.url, model="small")
    with started(methods=[dict(type="KANet", llm=llm, association="random")]):
        assert not server.requests
    with started(methods=[dict(type="KANet", llm=llm)]) as step:
        assert [each.describe(step.labels) for each in step.methods[0].triples] == [
            "right_knee and left_knee predict pelvis"
        ]
    with pytest.raises(ValueError, match="llm"):
        KANet(association="llm")


def test_stage_one_passes_over_samples_of_which_the_old_model_is_unsure(started, capsys):
    with started(methods=[dict(type="KANet", min_confidence=5)]) as step:
        assert step.methods[0].triples == [] and "too unsure" in capsys.readouterr().err


def test_true_labels_teach_ka_net_and_stage_two_never_sees_them(started):
    with (
        pytest.raises(mmikl.InputError, match="needs old labels"),
        started(methods=[dict(type="KANet", stage_one_target="labels")]),
    ):
        pass
    with started() as step:
        method, batch = step.methods[1], next(step.batches())
        method.from_labels, triple, teacher = True, method.triples[0], step.teacher_outputs(batch)
        assert not method._lesson(step, batch, teacher, triple)[3].any()
        for sample in batch.samples:
            sample.gt_instance_labels.keypoint_weights[:, triple.target] = 1
            sample.gt_fields.heatmaps[triple.target] = 0.25
        _, _, target, usable = method._lesson(step, batch, teacher, triple)
        assert usable.any() and (target == 0.25).all()
        hidden = instance_labels(method.targets(batch, lambda: teacher))
        assert not hidden[:, :7].any() and hidden[:, 7:].any()


def test_ka_net_is_scored_beside_the_old_model(first, figures, add_legs):
    options = dict(method="kamp", val=figures.test, measure="MRE (px)", method_options={"KANet.share": 0.9}, epochs=20)
    record = add_legs(**options).manifest.history[-1]
    ((target, values),) = record.findings["KA-Net beside the old model"].values.items()
    assert values["old model, MRE (px)"] == pytest.approx(record.earlier.main[target], abs=1e-3)
    assert values["old model, MRE (px)"] != values["KA-Net, MRE (px)"] < 15
