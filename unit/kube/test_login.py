import json

import pytest

from vmoperator.kube.login import Login, LoginError


@pytest.fixture
def login(tmp_path, monkeypatch):
    def login(token):
        kubeconfig = {
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "me"}}],
            "clusters": [{"name": "lab", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "me", "user": {"token": token}}],
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        monkeypatch.setenv("KUBECONFIG", str(path))
        return Login()

    return login


@pytest.mark.parametrize("stray", ["\n", "\r\n", "\0"])
def test_a_broken_token_is_refused_in_one_line_that_does_not_show_it(login, stray):
    with pytest.raises(LoginError, match="its token holds a line break") as refusal:
        login(f"hunter2{stray}hunter3")
    assert "hunter" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_token_may_end_in_a_newline(login):
    assert login("hunter2\n").server == "https://127.0.0.1:1"
