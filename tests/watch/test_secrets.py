"""No secret that a job quotes reaches the history, the dashboard, a report or a saved page."""

import json
import os
import stat
import uuid
from dataclasses import dataclass
from urllib.parse import quote_plus

import pytest
from click.testing import CliRunner
from support import run, write
from watch.helpers import get, job_named

import daskmr as mr
from daskmr.base import redaction
from daskmr.base.errors import preview, shortened
from daskmr.cli.main import main
from daskmr.io.storage.location import Location
from daskmr.watch.history import store

pytestmark = pytest.mark.usefixtures("history")


@pytest.fixture(autouse=True)
def forgetting(monkeypatch):
    monkeypatch.setattr(redaction, "_remembered", set())


@pytest.fixture
def secret():
    """Any spelling of it holds `Zq`, once at its start and once at its end."""
    return f"Zq{uuid.uuid4().hex[:6]}\\'\"é\t/{uuid.uuid4().hex[:6]}Zq"


def recorded(history):
    return "".join(file.read_text() for file in history.iterdir())


@pytest.mark.parametrize(
    "name",
    [
        "APIKEY",
        "MYSQL_PWD",
        "DB_PASS",
        "PGPASSWORD",
        "SSHPASS",
        "apiKey",
        "AWS_ACCESS_KEY_ID",
        "GITHUB_PAT",
        "fs.s3a.secret.key",
        "Authorization",
        "API_KEY_PROD",
        "db-passphrase",
        "pwd",
    ],
)
def test_a_secret_is_known_by_its_name(name):
    assert list(redaction.secrets_in({name: "hunter2"})) == ["hunter2"]


@pytest.mark.parametrize(
    "name",
    [
        "PWD",
        "OLDPWD",
        "PATH",
        "SSH_AUTH_SOCK",
        "TOKENIZERS_CACHE",
        "sort_key",
        "author",
        "passengers",
        "PASSWORD_FILE",
    ],
)
def test_other_values_are_not_secrets(name):
    assert list(redaction.secrets_in({name: "/home/me"})) == []


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        ascii,
        json.dumps,
        quote_plus,
        lambda text: repr(text.encode()),
        lambda text: repr(KeyError(repr(text))),
        lambda text: shortened(text, 13),
        lambda text: preview("x" * 85 + text + "x" * 200 + text + "x" * 85),
    ],
)
def test_it_is_blanked_however_it_is_quoted_or_cut(secret, spell):
    assert "Zq" in spell(secret)
    blanked = redaction.redacted(f"before {spell(secret)} after", frozenset([secret]))
    assert "Zq" not in blanked and blanked.startswith("before ") and blanked.endswith(" after")


@pytest.mark.parametrize(
    "settings",
    [
        {"DATABASE_URL": "postgres://me:open%2Fsesame@db/shop"},
        {"DSN": "Server=db;Uid=me;Pwd=open/sesame;"},
        {"headers": {"Authorization": "Bearer open/sesame"}},
        {"auth": ("me", "open/sesame")},
    ],
)
def test_a_secret_inside_a_value_is_blanked(settings):
    redaction.remember(settings)
    assert redaction.redacted("me may not use open/sesame on db") == "me may not use ... on db"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--set", "password=a b/c"],
        ["--set=password=a b/c"],
        ["--password", "a b/c"],
        ["--password=a b/c"],
        ["-Ddb.pass=a b/c"],
    ],
)
def test_a_secret_among_arguments_is_found(arguments):
    redaction.remember_arguments(["run", "in/key=customer/a", *arguments, "--set", "user=someone"])
    assert redaction.redacted("someone, a b/c, in/key=customer/a") == "someone, ..., in/key=customer/a"


def test_a_password_that_is_a_common_word_leaves_the_record_readable(history, monkeypatch):
    for number, word in enumerate(["name", "succeeded", "counters", "running"]):
        monkeypatch.setenv(f"DB_PASS{number}", word)
    run(mr.from_sequence([1]), name="renamed name")
    (job,) = store.runs(history)
    assert (job["name"], job["state"]) == ("renamed ...", "succeeded")


def test_a_readers_storage_options_are_blanked(history, secret):
    with Location.parse(url := f"memory://{uuid.uuid4().hex}/a").open("wb") as file:
        file.write(b"a\n")
    lines = mr.read_text(url, storage_options={"token": secret})
    with pytest.raises(mr.UserCodeError, match="Zq"):
        run(lines.map(lambda line: {}[secret]))
    assert "KeyError" in recorded(history) and "Zq" not in recorded(history)


JOB = """
from dataclasses import dataclass
import daskmr as mr

@dataclass
class Login(mr.Job):
    password: str
    def mapper(self, line):
        raise ValueError(f"refused {self}")
"""
PROGRAM = "sh -c 'echo refused \"$DB_PASS\" >&2; exit 3'"


@pytest.mark.parametrize(
    "command",
    [
        ["run", "job.py", "in.txt", "--set", "password={}"],
        ["run", "job.py", "in.txt", "--set=password={}"],
        ["streaming", "-input", "in.txt", "-output", "out", "-mapper", PROGRAM, "-cmdenv", "DB_PASS={}"],
    ],
)
def test_a_secret_from_the_command_line_is_blanked(history, daskmr, tmp_path, command):
    write(tmp_path / "job.py", JOB)
    write(tmp_path / "in.txt", "a\n")
    done = daskmr(*(word.format("Zq'x/é1") for word in command), "--scheduler", "sync", check=False)
    assert done.returncode and "Zq" in done.stderr
    assert "refused" in recorded(history) and "Zq" not in recorded(history)


@dataclass
class Login(mr.Job):
    password: str

    def mapper(self, line):
        mr.increment("Logins", self.password)
        if line == "bad":
            raise ValueError(f"refused {self.password!r}")
        yield line, 1


def test_a_report_and_the_errors_of_rejects_are_blanked(history, tmp_path, secret):
    result = Login(secret).run(
        mr.from_sequence(["a", "bad"]), tmp_path / "out", scheduler="sync", max_bad_records=1
    )
    assert json.loads((tmp_path / "out/_report.json").read_text())["counters"]["Logins"] == {
        "...": result.counters["Logins"][secret]
    }
    texts = [recorded(history), *(file.read_text() for file in tmp_path.glob("out/_re*/*"))]
    assert len(texts) == 2 and all("refused" in text and "Zq" not in text for text in texts)


def test_a_dashboard_shows_no_secret_that_only_the_driver_was_given(client, monkeypatch, secret):
    monkeypatch.setenv("APIKEY", secret)
    monkeypatch.setenv("OTHER_TOKEN", "not-for-this-job")

    def call(number):
        mr.increment("Keys", secret)
        raise ValueError(f"refused {secret!r}")

    with pytest.raises(mr.UserCodeError, match="Zq"):
        mr.compute(mr.from_sequence([1]).map(call), client=client, name="secretive")
    job = job_named(client, "secretive")
    assert "refused" in job["error"] and "refused" in job["failures"][0]["error"] and job["counters"]["Keys"]
    assert "Zq" not in json.dumps(job) + get(client, "/metrics")
    on_workers = client.run(
        eval, "sorted(__import__('daskmr.base.redaction').base.redaction._remembered)"
    ).values()
    assert any(secret in one for one in on_workers) and not any(
        "not-for-this-job" in one for one in on_workers
    )


@pytest.mark.parametrize("was_there", [False, True])
def test_a_saved_page_is_private_and_blanks_what_its_record_did_not(tmp_path, monkeypatch, secret, was_there):
    with pytest.raises(mr.UserCodeError):
        run(mr.from_sequence([secret]).map(int))
    monkeypatch.setenv("DB_PASS", secret)
    page = tmp_path / "run.html"
    if was_there:
        os.chmod(write(page, "old"), 0o644)
    assert CliRunner().invoke(main, ["history", "last", "--html", str(page)]).exit_code == 0
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert "invalid literal" in page.read_text() and secret[:8] not in page.read_text()
