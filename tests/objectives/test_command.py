"""`model.command` before any trial runs: its settings, placeholders and identity."""

import random
import shlex
from pathlib import Path

import pytest

import sweep
from sweep.backends.function.command_template import fill_placeholders
from sweep.config.overrides import format_override
from sweep.config.run_config import build_run_config
from sweep.errors import InputError
from sweep.objectives.function.command import list_command_warnings, serialize_command

OVERRIDES = ["model=custom", "space.rate={values:[1,2]}"]
FRAGMENTS = [*"\\'\" ,[]{}$:=#\n\té", "${x}", "007", "1e3", "null", "true", "a"]


@pytest.fixture(autouse=True)
def _in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def configure_command(command):
    return build_run_config([*OVERRIDES, format_override("model.command", command)])


def test_any_arguments_survive_the_settings():
    generator = random.Random(0)
    command = ["".join(generator.choices(FRAGMENTS, k=index % 5)) for index in range(1, 200)]
    command += FRAGMENTS
    assert configure_command(command).settings.model.command == command
    assert configure_command(shlex.join(command)).settings.model.command == command


@pytest.mark.parametrize("text", ["run --id 007 {rate}", "[run, --id, 007, {rate}]"])
def test_the_command_line_takes_a_string_or_a_list(text):
    settings = build_run_config([*OVERRIDES, f"model.command={text}"]).settings
    assert settings.model.command == ["run", "--id", "007", "{rate}"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["{text}", "--a={text}"], ["$(a) b; {rate}", "--a=$(a) b; {rate}"]),
        (["{rate}", "{flag}", "{none}", "{sizes}"], ["1e-07", "true", "null", "[1, 2]"]),
        (['{"loss": {rate}}', "{ print }", "{}"], ['{"loss": 1e-07}', "{ print }", "{}"]),
        (["${{HOME}}", "{{rate}}"], ["${HOME}", "{rate}"]),
        (["-v", "--gamma", "{inactive}", "--flag", "{flag}"], ["-v", "--flag", "true"]),
        (["--gamma={inactive}", "svm.gamma={inactive}", "a"], ["a"]),
        (["a", "{inactive}", "-c", "b {inactive}"], ["a", "", "-c", "b "]),
    ],
)
def test_placeholders(arguments, expected):
    values = {"text": "$(a) b; {rate}", "rate": 1e-7, "flag": True, "none": None, "sizes": [1, 2]}
    assert fill_placeholders(arguments, values) == expected


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"command": ["no-such-program"]}, "'no-such-program' was not found on PATH"),
        ({"command": ["./train.sh"]}, "'./train.sh' is not executable"),
        ({"command": ["train.sh"]}, "write ./train.sh"),
        ({"command": ["sh", "trian.sh"]}, "script 'trian.sh' does not exist"),
        ({"command": ["sh", "--rate={raet}"]}, r"\{raet\} is not known.*did you mean 'rate'"),
        ({"command": "sh 'train.sh"}, "No closing quotation"),
        ({"command": []}, "needs model.function=.* or model.command"),
        ({"command": ["sh", "\0"]}, "flat list of strings"),
        ({"command": ["sh"], "function": "a.b"}, "excludes model.function"),
        ({"command": ["sh"], "arguments": {"a": 1}}, "arguments are for a function"),
    ],
)
def test_a_bad_command_is_refused_before_anything_is_written(model, message):
    Path("train.sh").touch()
    with pytest.raises(InputError, match=message):
        sweep.run(model=model, space={"rate": {"values": [1, 2]}})
    assert not Path("runs").exists()


def test_the_identity_has_the_script_and_its_helpers_but_no_output_file():
    Path("train.py").write_text("import layers")
    Path("layers.py").write_text("import torch")
    run_config = configure_command(["sh", "train.py", "--log", "log.txt"])
    objective, identity = serialize_command(run_config)
    assert "torch" in objective.imported_packages
    for name, is_source in [("log.txt", False), ("layers.py", True), ("train.py", True)]:
        Path(name).write_text("edited = True")
        previous, identity = identity, serialize_command(run_config)[1]
        assert (identity != previous) == is_source
    assert "has no {rate}" in list_command_warnings(run_config)[0]
    assert not list_command_warnings(configure_command(["sh", "{config}"]))
