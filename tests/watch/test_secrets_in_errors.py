"""Secrets that no setting gave: an error's own text names them, or a variable of the function that raised."""

import json

import pytest

import daskmr as mr

DB_PASSWORD = "hunter2-sesame"
LOGIN = {"user": "me", "passwd": "hunter2-sesame"}


def recorded(bag, folder):
    with pytest.raises(mr.UserCodeError) as caught:
        bag.compute(scheduler="sync", history=folder)
    (file,) = folder.glob("*.json")
    return str(caught.value), json.dumps(json.loads(file.read_text()), ensure_ascii=False)


def refuse(text):
    raise ValueError(f"refused {text}")


def from_a_vault(_):
    api_token = "-".join(["hunter2", "sesame"])
    refuse(repr(api_token))


@pytest.mark.parametrize(
    "function",
    [
        lambda _: refuse(DB_PASSWORD),
        from_a_vault,
        lambda _: refuse(LOGIN["passwd"]),
    ],
)
def test_a_variable_with_a_secrets_name_is_blanked(tmp_path, function):
    raised, history = recorded(mr.from_sequence([1]).map(function), tmp_path)
    assert "hunter2" in raised
    assert "hunter2" not in history
    assert "refused" in history


@pytest.mark.parametrize(
    "text",
    [
        "host=db password=hunter2 user=me",
        "Server=db;Pwd=hunter2;user=me",
        "wrong password: hunter2 for user=me",
        '{"api_key": "open \\" hunter2"} user=me',
        "{'Authorization': 'Bearer hunter2'} user=me",
        "Authorization: Bearer hunter2 user=me",
    ],
)
def test_a_value_that_the_text_calls_a_secret_is_blanked(tmp_path, text):
    raised, history = recorded(mr.from_sequence([1]).map(lambda _: refuse(text)), tmp_path)
    assert "hunter2" in raised
    assert "hunter2" not in history
    assert "user=me" in history


def test_a_record_loses_its_password_and_keeps_its_key(tmp_path):
    rows = mr.from_sequence([{"key": "Germany", "password": "hunter2"}])
    _, history = recorded(rows.map(lambda row: refuse(row["key"])), tmp_path)
    assert "hunter2" not in history
    assert "refused Germany" in history
    assert "'key': 'Germany'" in history
