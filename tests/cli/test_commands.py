"""The `opweave` command, as a user runs it."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opweave as ow
from opweave import cli, ops

TINY = Path(__file__).parents[2] / "examples" / "tiny.circle"
IMAGE = np.random.default_rng(0).random((2, 16, 16, 3))


@pytest.fixture
def opweave(monkeypatch, capsys, tmp_path):
    """Runs a command in an empty folder, and gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["opweave", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_info_shows_the_interface_the_ops_and_the_weights(opweave):
    status, text = opweave("info", TINY)
    assert status == 0
    for part in "f32[?,16,16,3]", "classes", "GroupConvolution-1", "340 parameters in 6 tensors":
        assert part in text
    assert "return %classes" in opweave("info", TINY, "--nodes")[1]


@pytest.mark.parametrize("backend", ["numpy", "jax"])
@pytest.mark.parametrize("spec", ["image=a=b.npy", "a=b.npy", "all.npz"])
def test_run_reads_inputs_and_saves_outputs(opweave, backend, spec):
    np.save("a=b.npy", np.asfortranarray(IMAGE).astype(">f8"))
    np.savez("all.npz", image=IMAGE)
    status, text = opweave("run", TINY, "--input", spec, "--backend", backend, "--output", "y.npz")
    assert (status, "f32[2,4]" in text) == (0, True)
    assert_allclose(np.load("y.npz")["classes"], ow.evaluate(ow.load(TINY), IMAGE)[0], atol=1e-6)


def test_random_inputs_follow_the_seed(opweave):
    assert opweave("run", TINY) == opweave("run", TINY) != opweave("run", TINY, "--seed", 1)


def test_convert_writes_a_model_with_the_same_results(opweave):
    assert opweave("convert", TINY, "out.xml", "--optimize")[0] == 0
    before, after = (ow.evaluate(ow.load(path), IMAGE)["classes"] for path in (TINY, "out.xml"))
    assert_allclose(after, before, atol=1e-6)


def test_run_takes_a_backend_that_knows_only_the_plain_protocol(opweave, monkeypatch):
    def plain(graph):
        return lambda image: [np.full((1, 4), image.itemsize)]

    def refusing(graph):
        raise NotImplementedError("no convolutions")

    monkeypatch.setattr(cli.commands, "find_backend", {"plain": plain, "refusing": refusing}.get)
    np.save("x.npy", IMAGE)
    assert "4 4 4 4" in opweave("run", TINY, "--backend=plain", "--input=x.npy")[1]
    status, text = opweave("run", TINY, "--backend=refusing")
    assert (status, text) == (1, "Error: refusing refuses the model: no convolutions\n")


def test_run_shows_integers_whole_and_says_what_was_random(opweave):
    x, y = (ops.parameter([1], np.int64, name=name) for name in "xy")
    ow.save(ow.Graph([x, y], {"token": x + 1}), "m.xml")
    np.save("x.npy", [2**60])
    text = opweave("run", "m.xml", "--input=x=x.npy")[1]
    assert (text.count(str(2**60 + 1)), "stand in for 'y'." in text) == (3, True)


def test_a_name_keeps_to_one_line_of_a_pipe(opweave):
    x = ops.parameter([1], name="long/" * 40 + "\noutput forged")
    ow.save(ow.Graph([x], {"y": -x}), "m.xml")
    assert "long/" * 40 + r"\noutput forged" in opweave("info", "m.xml")[1]


def test_the_version_and_the_help_can_be_asked_for(opweave):
    assert opweave("--version") == (0, f"opweave {version('opweave')}\n")
    for command in cli.opweave.commands:
        assert opweave(command, "-h")[0] == 0


def test_outputs_are_not_saved_under_a_name_that_belies_their_format(opweave):
    status, text = opweave("run", TINY, "--output=y.npy")
    assert (status, "must end in .npz" in text, Path("y.npy").exists()) == (2, True, False)


def test_names_from_a_file_stay_text(opweave):
    x = ops.parameter([1], name="[red]x\x9b2J")
    ow.save(ow.Graph([x], {"[/b]": ops.convert(x, "bf16"), "file": -x}), "odd.xml")
    assert r"[red]x\x9b2J" in opweave("info", "odd.xml")[1]
    assert "[/b]" in opweave("run", "odd.xml", "--output", "y.npz")[1]
    assert list(np.load("y.npz")) == ["[/b]", "file"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "absent.tflite"], "Error: absent.tflite: No such file"),
        (["info", "notes.txt"], "not a model file"),
        (["run", TINY, "--backend", "tpu"], "there is no backend 'tpu'"),
        (["run", TINY, "--input", "picture=small.npy"], "there is no input 'picture'"),
        (["run", TINY, "--input", "image=small.npy"], "must have shape [?,16,16,3], but has [2]"),
        (["run", TINY, "--input", "image=notes.txt"], "not a .npy or .npz file"),
        (["run", TINY, "--output", "folder.npz"], "folder.npz: Is a directory"),
    ],
)
def test_a_mistake_gets_a_message_and_a_failing_status(opweave, arguments, message):
    Path("notes.txt").write_text("not a model")
    Path("folder.npz").mkdir()
    np.save("small.npy", np.ones(2))
    status, text = opweave(*arguments)
    assert status == 1
    assert message in text


def test_a_real_process_prints_no_traceback(tmp_path):
    command = [sys.executable, "-m", "opweave.cli", "run", tmp_path / "absent.circle"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
