"""Everyday tasks in the default mode, against an index and a remote that the test serves."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import pytest
from support import eventually


def program(name):
    if not (path := shutil.which(name)):
        pytest.skip(f"needs {name}")
    return path


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Serves the Python and npm packages `one` and `two`, and gives its address."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_", "NPM_", "VIRTUAL_ENV")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    (site := tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for name in ("one", "two"):
            publish_wheel(site / "simple" / name, name)
            publish_tarball(site, name, url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield url
        server.shutdown()


def publish_wheel(folder, name):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        info = f"{name}-1.0.dist-info"
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


def publish_tarball(site, name, url):
    manifest = {"name": name, "version": "1.0.0"}
    (site / "package.json").write_text(json.dumps(manifest))
    with tarfile.open(site / f"{name}.tgz", "w:gz") as tarball:
        tarball.add(site / "package.json", "package/package.json")
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{url}/{name}.tgz"}}}
    (site / name).write_text(json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": versions}))


@pytest.mark.slow
def test_pip(sandboxed, index, project):
    user = sandboxed(always=True)
    user.succeeds(f"{sys.executable} -m venv .venv && . .venv/bin/activate")
    install = f"pip install --disable-pip-version-check -i {index}/simple"
    user.insists(f"{install} one")
    assert "WARNING" not in user.succeeds(f"{install} two && python -c 'import one, two'")
    assert len(user.questions) == 1


@pytest.mark.slow
def test_uv(sandboxed, index, project):
    uv, user = program("uv"), sandboxed(always=True, env={"UV_DEFAULT_INDEX": f"{index}/simple"})
    (project / "pyproject.toml").write_text('[project]\nname = "p"\nversion = "1"\n')
    user.succeeds(f"{uv} run --python {sys.executable} python -c pass")
    user.insists(f"{uv} add one")
    user.succeeds(f"{uv} add two && {uv} run python -c 'import one, two'")
    assert len(user.questions) == 1
    offline = sandboxed(load_settings=False, env={"UV_DEFAULT_INDEX": f"{index}/simple"})
    offline.succeeds(f"{uv} run python -c 'import one, two'")


@pytest.mark.slow
def test_npm(sandboxed, index, project, user_home):
    npm, user = program("npm"), sandboxed(always=True)
    quiet = "audit=false\nfund=false\nupdate-notifier=false\n"
    (user_home / ".npmrc").write_text(f"registry={index}/\n{quiet}")
    (project / "package.json").write_text("{}")
    user.insists(f"{npm} install one")
    user.succeeds(f"{npm} install two")
    assert {"one", "two"} <= set(os.listdir(project / "node_modules"))
    assert len(user.questions) == 1


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["folder", pytest.param("server", marks=pytest.mark.slow)])
def remote(request, git, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    if request.param == "folder":
        yield str(tmp_path / "remote.git")
        return
    port, daemon = free_port(), git(tmp_path, "--exec-path") + "/git-daemon"
    options = ["--listen=127.0.0.1", f"--port={port}", "--export-all", "--enable=receive-pack"]
    with subprocess.Popen([daemon, *options, f"--base-path={tmp_path}"]) as process:
        try:
            eventually(lambda: answers(port))
            yield f"git://127.0.0.1:{port}/remote.git"
        finally:
            process.terminate()


@pytest.mark.slow
def test_git_push(sandboxed, git, project, remote, tmp_path):
    git(project, "init", "-qb", "main")
    git(project, "remote", "add", "origin", remote)
    user = sandboxed(always=True)
    user.succeeds("git commit -q --allow-empty -m First")
    user.insists("git push -u origin main")
    user.succeeds("git commit -q --allow-empty -m Second")
    user.insists("git push")
    assert git(tmp_path / "remote.git", "log", "--format=%s", "main") == "Second\nFirst"
    assert len(user.questions) == 1


@pytest.mark.slow
def test_a_dev_server(sandboxed, project):
    (project / "index.html").write_text("hello")
    user, port = sandboxed(allow_all=True), free_port()
    command = f"{sys.executable} -m http.server -b 127.0.0.1 {port}"
    job = user.bash(command, run_in_background=True, unsandboxed=True)["background_job_id"]
    eventually(lambda: answers(port))
    with urlopen(f"http://127.0.0.1:{port}/") as page:
        assert page.read() == b"hello"
    eventually(lambda: "GET /" in user.call("BashOutput", bash_id=job)["output"])
    user.call("KillBash", shell_id=job)
    assert not answers(port) and len(user.questions) == 1


def test_a_test_suites_own_server_needs_no_question(sandboxed):
    code = "from socket import *; a = create_server(('127.0.0.1', 0))"
    code += "; create_connection(a.getsockname())"
    user = sandboxed()
    user.succeeds(f'{sys.executable} -S -c "{code}"')
    assert user.questions == []
