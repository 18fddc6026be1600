import re
import subprocess
import sys
from pathlib import Path

import pytest

from stream_perc import __version__
from stream_perc.cli import values
from stream_perc.cli.main import cli as commands
from stream_perc.cli.option_sources import gather
from stream_perc.cli.options import ALL, SCENARIOS
from stream_perc.cli.settings import kafka_settings, model_settings, service_settings
from stream_perc.demo import scenarios
from stream_perc.errors import UserError

DOCS = Path(__file__).parents[2] / "docs" / "commands.md"


def given(toml=None, **typed):
    if toml is not None:
        Path("settings.toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
        typed["config"] = "settings.toml"
    return gather(list(ALL.values()), typed)


def test_the_command_line_wins_and_then_the_environment(monkeypatch):
    monkeypatch.setenv("STREAM_PERC_WINDOW", "20")
    monkeypatch.setenv("STREAM_PERC_LABEL", "from the environment")
    monkeypatch.setenv("STREAM_PERC_NO_BIAS", "true")
    monkeypatch.setenv("STREAM_PERC_SCALE", "")
    settings = model_settings(given('window = 30\nlabel = "y"\nscale = "unit"', window="10", no_bias=False))
    assert (settings.window, settings.events.label) == (10, "from the environment")
    assert (settings.scale, settings.bias) == ("unit", True)


def test_lists_repeat_or_take_commas(monkeypatch):
    monkeypatch.setenv("STREAM_PERC_COPY", "first name, b")
    got = given('classes = [0, true, "a,b"]\nid = "p,q"', ignore=("a,b", "c", '"d,e"'))
    assert (got["ignore"], got["copy"]) == (("a", "b", "c", "d,e"), ("first name", "b"))
    assert (got["classes"], got["id"]) == (("0", "true", "a,b"), ("p", "q"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_toml_as_people_write_it(encoding):
    text = 'label_wait = "1h30m"\r\nno-backfill = true\r\ntopic = "t"\r\nfrom = 2026-01-01T01:00:00+01:00\r\n'
    got = given(text.encode(encoding))
    settings = service_settings(got)
    assert (got["label_wait"], settings.backfill, settings.start) == (5_400_000, False, 1_767_225_600_000)


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('lable = "y"', "lable in settings.toml is not a setting; did you mean label?"),
        ("window = 1.5", "window in settings.toml is '1.5', but must be a whole number"),
        ('label = ["a", "b"]', "one value"),
        ('no-bias = "maybe"', "true or false"),
        ("[model]\nwindow = 5", "top level"),
        ("no-bias = true\nno_bias = true", "twice"),
        ("label = y", "not valid TOML.*line 1"),
        ('sasl-password = "hunter2"', "set STREAM_PERC_SASL_PASSWORD"),
    ],
)
def test_a_fault_in_the_toml_is_named(toml, cause):
    with pytest.raises(UserError, match=cause):
        given(toml)


def test_a_misspelt_variable_is_pointed_out(monkeypatch, caplog):
    monkeypatch.setenv("STREAM_PERC_LERNER", "arow")
    monkeypatch.setenv("STREAM_PERC_PORT", "tcp://service:9464")
    given()
    assert caplog.messages == ["STREAM_PERC_LERNER is not a setting; did you mean STREAM_PERC_LEARNER?"]


def test_secrets_come_from_the_environment_or_a_file(monkeypatch):
    monkeypatch.setenv("STREAM_PERC_SASL_PASSWORD", "from the environment")
    Path("password").write_text(" from a file\n")
    typed = {"security_protocol": "sasl_ssl", "sasl_username": "me"}
    assert kafka_settings(given(**typed)).sasl_password == "from the environment"
    assert kafka_settings(given(**typed, sasl_password_file="password")).sasl_password == " from a file"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sasl_oauthbearer_client_secret_file": None}, "STREAM_PERC_SASL_OAUTHBEARER_CLIENT_SECRET"),
        ({"security_protocol": "SSL"}, "--security-protocol SASL_SSL"),
        ({"sasl_username": "me"}, "not a SASL username"),
        ({"sasl_oauthbearer_token_endpoint_url": "127.0.0.1/token"}, "must begin with https"),
        ({"sasl_oauthbearer_token_endpoint_url": "https://me:hunter2@127.0.0.1"}, "hold no credentials$"),
    ],
)
def test_oauth_settings_that_cannot_work_are_refused(changes, cause):
    Path("secret").write_text("hunter2")
    typed = {
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "OAUTHBEARER",
        "sasl_oauthbearer_token_endpoint_url": "https://127.0.0.1/token",
        "sasl_oauthbearer_client_id": "me",
        "sasl_oauthbearer_client_secret_file": "secret",
    }
    with pytest.raises(UserError, match=cause):
        kafka_settings(given(**typed | changes))


def test_a_belief_implies_raw_units():
    assert model_settings(given(expect_margin="0.5")).scale == "none"


def test_a_start_in_seconds_or_milliseconds_or_with_no_zone():
    assert set(map(values.start, ["1767225600", "1767225600000", "2026-01-01"])) == {1_767_225_600_000}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("lern", "No such command"),
        ("learn", "FILE"),
        ("learn absent.csv", "absent.csv: No such file"),
        ("learn .", "holds no data"),
        ("learn f --lable y", "--label"),
        ("learn f --learner svm", "one of auto, perceptron"),
        ("learn f --passes 0", "from 1 up"),
        ("learn f --expect-margin nan", "above zero"),
        ("learn f --expect-margin 1 --scale unit", "raw units"),
        ("learn f --threshold 2 --positive a", "from 0 to 1"),
        ("learn f --threshold 0.2", "needs --positive"),
        ("learn f --classes a,b --positive c", "not among --classes"),
        ("learn f --label-wait 90", "with its unit"),
        ("learn f --label-wait 90s", "needs --time"),
        ("learn f --default-label no", "needs --label-wait"),
        ("learn f --ignore label", "is the label"),
        ("learn f --freeze", "needs --model"),
        ("learn f --json --predictions -", "standard output"),
        ("learn f --encoding hex", "text encoding"),
        ("run", "--topic is needed"),
        ("run --topic a/b", "letters, digits"),
        ("run --topic t --bootstrap kafka", "HOST:PORT"),
        ("run --topic t --from yesterday", "earliest, latest or a time"),
        ("run --topic t --label-topic t", "must differ"),
        ("run --topic n.predictions --name n", "another --name"),
        ("run --topic t --sasl-password hunter2", "--sasl-password-file"),
        ("run --topic t --schema-registry ftp://registry", "http or https"),
        ("run --topic t --sasl-oauthbearer-scope a", "needs --sasl-mechanism OAUTHBEARER"),
        ("run --topic t --sasl-mechanism oauthbearer", "--sasl-oauthbearer-token-endpoint-url is needed"),
        ("run --topic t --sasl-oauthbearer-extensions auth=a", "NAME=VALUE"),
        ("run --topic t --sasl-oauthbearer-client-secret hunter2", "--sasl-oauthbearer-client-secret-file"),
        ("feed f --topic t --rate 0", "above zero"),
        ("save f", "--name is needed"),
        ("demo --scenario none", "one of sky"),
    ],
)
def test_a_wrong_option_gets_one_line_and_status_2(cli, monkeypatch, arguments, cause):
    monkeypatch.setattr("stream_perc.cli.main.exit_on_signals", lambda: None)
    assert cause in cli(*arguments.split()).refusal


def test_help_is_grouped_and_imports_nothing_heavy():
    script = (
        "import sys; from stream_perc.cli.main import execute; execute(['run', '-h']); print(*sys.modules)"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert re.findall(r"^(\w+):$", out, re.MULTILINE) == [
        "Service",
        "Events",
        "Labels",
        "Model",
        "Kafka",
        "General",
    ]
    assert not {"numba", "numpy", "pyarrow", "kafka", "rich"} & set(out.splitlines()[-1].split())


def test_version(cli):
    assert cli("--version") == (0, f"stream-perc {__version__}\n", "")


def test_the_scenarios_offered_are_the_demos():
    assert set(SCENARIOS) == set(scenarios.SCENARIOS)


def test_the_manual_names_every_command_and_option():
    manual = DOCS.read_text(encoding="utf-8")
    assert [name for name in ALL if not re.search(f"`--{name}[ `]", manual)] == []
    assert [name for name in commands.commands if f"`stream-perc {name}" not in manual] == []
