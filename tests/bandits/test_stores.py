"""Stores under kills, forks, crowds, full disks and poolers."""

import ctypes
import http.client
import json
import multiprocessing
import os
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psycopg
import pytest
from conftest import needs
from stored.agents import Streaky

import steersman as st
from steersman import bandits as b

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
KILLS = int(os.environ.get("STEERSMAN_KILLS", "24"))
FORKING = multiprocessing.get_context("fork")


def serve(agent, n, context=None):
    for _ in range(n):
        agent.reward(agent.choose(context).id, 1)


def started(target, *args):
    (child := FORKING.Process(target=target, args=args, daemon=True)).start()
    return child


def exit_code(child):
    child.join(60)
    return child.exitcode


def learnt(agent):
    return json.loads(agent.to_json())["learnt"]


def write_until_killed(agent, path):
    """Now and then it hands over to a child, and is gone at once."""
    acknowledged = os.open(path, os.O_WRONLY | os.O_APPEND)
    while True:
        decision = agent.choose()
        os.write(acknowledged, f"{decision.id} {decision.arm} 0\n".encode())
        if decision.id % 11 == 0 and os.fork():
            agent.close() if decision.id % 2 else None
            os._exit(0)
        agent.reward(decision.id, decision.id % 7)
        os.write(acknowledged, f"{decision.id} {decision.arm} 1\n".encode())


def test_killed_and_forked_writers_lose_nothing_that_was_acknowledged(make, store, tmp_path):
    (path := tmp_path / "acknowledged").touch()
    agent = make(b.EpsilonGreedy(0.5), ["a", "b"], store=store, caps={"a": 25})
    rng = np.random.default_rng(0)

    def group():
        serve(agent, 1)
        if not (leader := os.fork()):
            try:
                os.setpgid(0, 0)
                write_until_killed(agent, path)
            except Exception as error:
                (tmp_path / "failed").write_text(repr(error))
            os._exit(1)
        os.setpgid(leader, leader)
        return leader

    def kill(leader):
        os.killpg(leader, signal.SIGKILL)
        os.waitpid(leader, 0)

    groups = [group() for _ in range(4)]
    try:
        for victim in rng.integers(4, size=KILLS):
            time.sleep(rng.random() * 0.15)
            kill(groups.pop(victim))
            groups.append(group())
    finally:
        for leader in groups:
            kill(leader)
    serve(agent, 1)  # which waits for any commit that was under way
    assert not (tmp_path / "failed").exists(), (tmp_path / "failed").read_text()
    lines, log = [line.split() for line in path.read_text().splitlines()], agent.log()
    stored = {id: (arm, reward) for id, arm, reward in log.select("id", "arm", "reward").rows()}
    assert len(set(map(tuple, lines))) == len(lines) > 20
    assert list(stored) == list(range(1, len(log) + 1))
    for id, arm, paid in lines:
        assert stored[int(id)][0] == arm
        assert paid == "0" or stored[int(id)][1] == int(id) % 7
    assert log.filter(arm="a").group_by(pl.col("time").dt.date()).len()["len"].max() <= 25
    (replayed := b.Agent(b.EpsilonGreedy(0.5), ["a", "b"])).warm_up(log)
    for name in "policy.pulls", "policy.sums", "tallies.squares":
        assert learnt(replayed)[name] == learnt(agent)[name]


def fork_in_c():
    """As uWSGI does, with none of Python's hooks."""
    return ctypes.PyDLL(None).fork()


@pytest.mark.parametrize("fork", [os.fork, fork_in_c])
def test_a_child_keeps_its_calls_when_the_parent_closes(make, store, fork):
    """G5."""
    agent = make(b.UCB(), ["a", "b"], store=store, caps={"a": 10})
    serve(agent, 2)
    (wait, go), (done, tell) = os.pipe(), os.pipe()
    if not (child := fork()):
        try:
            serve(agent, 1)
            os.write(tell, b".")
            os.read(wait, 1)
            serve(agent, 50)
        finally:
            os._exit(0)
    os.close(tell)
    os.read(done, 1)
    agent.close()
    os.write(go, b".")
    os.waitpid(child, 0)
    assert make(store=store).status()["pulls"].to_list() == [10, 43]


def test_an_agent_in_memory_tells_a_forked_child_to_use_a_store():
    """G3."""
    serve(agent := b.Agent(b.UCB(), 2), 1)

    def child():
        with pytest.raises(st.InputError, match="give it a store"):
            agent.choose()
        serve(b.Agent.from_json(agent.to_json()), 1)

    assert exit_code(started(child)) == 0
    assert agent.choose().id == 2


def test_a_fork_while_other_threads_choose_and_read(make, store):
    """G13."""
    agent, stop = make(b.UCB(), 2, store=store), threading.Event()

    def repeat(call):
        while not stop.is_set():
            call()

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(repeat, call) for call in (agent.choose, agent.to_json)]
        try:
            codes = [exit_code(started(serve, agent, 3)) for _ in range(10)]
        finally:
            stop.set()
    assert (codes, [job.result() for job in jobs]) == ([0] * 10, [None] * 2)
    assert agent.status()["pulls"].sum() == 30


APP = """
from steersman import bandits as b
agent = b.Agent(b.EpsilonGreedy(0.5), ["a", "b"], store=%r, caps={"a": 20})
agent.choose(among="b")

def app(environ, respond):
    decision = agent.choose()
    agent.reward(decision.id, 1)
    respond("200 OK", [])
    return [str(decision.id).encode()]
"""


def test_a_preforking_server_that_replaces_its_workers(make, store, tmp_path):
    (tmp_path / "shop.py").write_text(APP % store)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()

        def get(_):
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
                connection.request("GET", "/")
                return int(connection.getresponse().read())

        options = f"--preload --workers 3 --max-requests 25 --bind fd://{fd} shop:app".split()
        line, env = (
            [sys.executable, "-m", "gunicorn", *options],
            os.environ | {"HOME": str(tmp_path)},
        )
        with subprocess.Popen(line, cwd=tmp_path, pass_fds=[fd], env=env) as server:
            try:
                with ThreadPoolExecutor(6) as pool:
                    ids = list(pool.map(get, range(200)))
            finally:
                server.terminate()
    assert sorted(ids) == list(range(2, 202))
    assert make(store=store).status()["pulls"].to_list() == [20, 180]


@pytest.mark.parametrize("policy", [b.Softmax(0.3), b.LinThompson(), Streaky()], ids=repr)
def test_processes_that_take_turns_choose_as_one_agent_does(make, store, clock, policy):
    """Through several snapshots, with one of them far behind."""
    rng, made = np.random.default_rng(0), []
    alone = b.Agent(policy, 3, seed=1, wait=20, caps={0: 30})
    crowd = [make(policy, 3, seed=1, wait=20, caps={0: 30}, store=store) for _ in range(3)]
    for turn in range(330):
        clock.seconds += 1
        agent = crowd[rng.integers(2) if turn % 300 else 2]
        context, late = {"city": f"c{turn // 100}", "x": rng.normal()}, rng.integers(40)
        if turn % 70 == 69:
            agent.add_arm(f"new {turn}"), alone.add_arm(f"new {turn}")
        made.append([(d.arm, d.probability) for d in (x.choose(context) for x in (agent, alone))])
        for each in crowd[rng.integers(2)], alone:
            each.reward(max(turn + 1 - int(late), 1), float(turn + 1 - late > 1))
    assert [ours for ours, _ in made] == [theirs for _, theirs in made]
    assert learnt(crowd[2]) == learnt(alone)


def test_a_large_linear_agent_writes_little_for_a_rewarded_decision(make, tmp_path):
    agent, rng = make(b.LinUCB(), 100, store=tmp_path / "s.db"), np.random.default_rng(0)
    serve(agent, 2, rng.normal(size=100))
    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        serve(agent, 20, rng.normal(size=100))
        assert 0 < (tmp_path / "s.db-wal").stat().st_size < 20 * 100_000


def test_the_write_ahead_log_stays_small(make, tmp_path):
    serve(make(b.UCB(), 2, store=tmp_path / "s.db"), 700)
    assert (tmp_path / "s.db-wal").stat().st_size < 5 << 20


def test_busy_workers_share_a_file_evenly(make, tmp_path):
    agent, counts = make(b.UCB(), 2, store=tmp_path / "s.db"), FORKING.Array("i", 8)
    barrier = FORKING.Barrier(8)

    def work(number):
        barrier.wait()
        while agent.choose().id < 2400:
            counts[number] += 1

    assert [exit_code(child) for child in [started(work, n) for n in range(8)]] == [0] * 8
    assert min(counts) > 2400 / 8 / 4


def test_a_relative_name_keeps_its_file(make, tmp_path, monkeypatch):
    """G6."""
    monkeypatch.chdir(tmp_path)
    serve(agent := make(b.UCB(), 2, store="s.db"), 1)
    agent.close()
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    assert agent.choose().id == 2
    assert not list(Path().iterdir())


def test_a_deleted_agent_or_file_is_an_error(make, store):
    """G6."""
    serve(agent := make(b.UCB(), 2, store=store), 1)
    b.Store(store).delete("default")
    for call in agent.choose, agent.status, agent.choose:
        with pytest.raises(st.InputError, match="no such agent"):
            call()
    serve(make(b.UCB(), 3, store=store), 4)
    assert agent.choose().id == 5
    if store.endswith(".db"):
        Path(store).unlink()
        with pytest.raises(st.InputError, match="no such store"):
            agent.choose()
        assert not Path(store).exists()


@pytest.mark.parametrize(
    "place",
    [
        ":memory:",
        "",
        "sqlite:///s.db",
        "file:s.db?mode=memory",
        "mysql://me:hunter2@/db",
        "postgresql+psycopg://me:hunter2@/db",
        "me:hunter2@db/shop",
        "Server=db;Uid=me;Pwd=hunter2",
        "host={} dbname=shop password=hunter2",
        "host={} password=hun ter2",
        "postgresql://me:hunter2@/db?host={}",
        " POSTGRES://me:hunter2@/db?host={}",
        "postgresql://me:hun%zzter2@/db?host={}",
        "postgresql://me:hun[ter2@/db?host={}",
        "postgresql://me:hun@ter2@/db?host={}",
        "postgresql://me:hun/ter2@/db?host={}",
    ],
)
def test_no_address_makes_a_file_or_shows_its_password(command, tmp_path, monkeypatch, place):
    """G8."""
    monkeypatch.chdir(tmp_path)
    place = place.format(tmp_path)
    for given in place, Path(place):
        for call in lambda x: b.Agent(b.UCB(), 2, store=x), lambda x: b.assess(x, "uniform"):
            with pytest.raises((st.InputError, st.StoreError)) as error:
                call(given)
            assert "ter2" not in str(error.value)
    for line in (
        ("live", "create", place, "a"),
        ("assess", place),
        ("live", "backup", "s.db", place),
    ):
        run = command(*line)
        assert (run.code, "ter2" in run.err) == (2, False)
    assert not list(Path().iterdir())


def test_an_address_in_the_wrong_place_keeps_its_password():
    for call in b.Agent, b.Agent(b.UCB(), 2).reward_many:
        with pytest.raises(st.InputError) as error:
            call(f"postgresql://me:{'hunter2' * 10}@/shop")
        assert "hunter2" not in str(error.value)


def test_a_home_folder_and_a_string_of_keywords(make, postgres, tmp_path, monkeypatch):
    """G8."""
    monkeypatch.setenv("HOME", str(tmp_path))
    make(b.UCB(), 2, store="~/s.db")
    assert b.Store(tmp_path / "s.db").agents() == {"default": "UCB()"}
    make(b.UCB(), 2, store=psycopg.conninfo.make_conninfo(postgres, password="x"), name="words")
    assert "words" in b.Store(postgres).agents()


def test_no_report_has_the_password(command, postgres, tmp_path):
    url, page = postgres.replace("tester@", "tester:hunter2@"), tmp_path / "status.html"
    for place in url, psycopg.conninfo.make_conninfo(url):
        assert command("live", "create", place, "a", "b", "--name", "reported").code == 0
        assert "'reported'" in command("live", "status", place, "--name", "mislaid").err
        assert command("live", "status", place, "--name", "reported", "--report", page).code == 0
        assert "live status" in page.read_text("utf-8")
        assert "hunter2" not in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [("tester@", "nobody:hunter2@", 'role "nobody"'), ("@/postgres", "@/shop", 'database "shop"')],
)
def test_a_wrong_role_or_database_is_named(postgres, right, wrong, message):
    """G12."""
    with pytest.raises(st.StoreError, match=f"{message} does not exist"):
        b.Agent(store=postgres.replace(right, wrong))


def test_a_dropped_connection_is_made_again(make, postgres):
    """G12."""
    agent = make(b.UCB(), ["a"], store=f"{postgres}&application_name=dropped", name="dropped")
    decision = agent.choose()
    with psycopg.connect(postgres, autocommit=True) as connection:
        query = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        assert connection.execute(f"{query} WHERE application_name = 'dropped'").fetchall()
    assert agent.reward(decision.id, 1)


class Freezing(dict):
    """A context, which is read in the middle of a transaction."""

    def __init__(self):
        self.frozen, self.thawed = threading.Event(), threading.Event()

    def items(self):
        self.frozen.set()
        self.thawed.wait(60)
        return []


@contextmanager
def frozen_in_a_call(agent):
    context = Freezing()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(agent.choose, context)
        context.frozen.wait(60)
        try:
            yield call
        finally:
            context.thawed.set()


def test_a_frozen_client_holds_up_only_its_agent_and_not_for_long(make, postgres):
    """G12."""
    stuck, same, other = (make(b.UCB(), 2, store=postgres, name=n) for n in ("f", "f", "free"))
    query = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction'"
    with frozen_in_a_call(stuck) as call, psycopg.connect(postgres, autocommit=True) as watcher:
        serve(other, 3)
        assert watcher.execute(query).fetchone() == (1,)
        assert same.choose().id == 1
    assert isinstance(call.exception(), st.StoreError)
    assert stuck.choose().id == 2


def test_reading_does_not_wait_for_a_writer(make, store, tmp_path):
    serve(agent := make(b.UCB(), 2, store=store), 3)
    with frozen_in_a_call(agent) as call:
        assert len(agent.log()) == agent.status()["pulls"].sum() == 3
        assert json.loads(agent.to_json())["last"] == 3
        b.Store(store).backup(tmp_path / "backup.db")
    assert call.result().id == 4


@pytest.fixture
def pooler(postgres, tmp_path_factory):
    """The URL of a PgBouncer in transaction mode, with two connections for all its clients."""
    program = needs(shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"), "PgBouncer")
    folder = Path(postgres.partition("host=")[2])
    (folder / "users").write_text('"tester" ""\n')
    (folder / "pooler.ini").write_text(
        f"[databases]\npostgres = host={folder}\n[pgbouncer]\nunix_socket_dir = {folder}\n"
        f"listen_port = 6432\nauth_type = trust\nauth_file = {folder}/users\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    user = "nobody" if os.geteuid() == 0 else None
    with subprocess.Popen([program, "-q", folder / "pooler.ini"], user=user) as process:
        while not (folder / ".s.PGSQL.6432").exists() and process.poll() is None:
            time.sleep(0.02)
        yield f"{postgres}&port=6432"
        process.terminate()


def test_clients_behind_pgbouncer(make, pooler):
    """G12."""
    agents = [make(b.UCB(), 2, store=pooler, name="pooled") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, agents, [60] * 4))
    assert agents[0].reward_many([(agents[1].choose().id, 1) for _ in range(10)]).learnt == 10
    assert agents[2].status()["pulls"].sum() == len(agents[3].log()) == 250


@contextmanager
def full_disk(size):
    """No file of this process can grow past the size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_memory_and_store_in_agreement(make, tmp_path):
    agent = make(b.UCB(), ["a", "b"], store=tmp_path / "s.db")
    with pytest.raises(st.StoreError), full_disk(300_000):
        serve(agent, 500)
    twin = b.Agent.from_json(agent.to_json())
    assert agent.status()["pulls"].sum() == agent.log()["reward"].count() > 0
    assert repr(agent.choose()) == repr(twin.choose())


@pytest.mark.parametrize("is_open", [True, False])
def test_reading_writes_nothing(make, tmp_path, clock, is_open):
    """G13."""
    (agent := make(b.UCB(), ["a"], store=tmp_path / "s.db")).choose()
    agent.status()
    if not is_open:
        agent.close()
    clock.seconds += 601
    before = [path.read_bytes() for path in tmp_path.glob("s.db-wal")]
    with full_disk(0):
        reader = b.Agent(store=tmp_path / "s.db")
        seen = reader.log().select("reward", "defaulted").rows(), reader.status()["pulls"][0]
    assert seen == ([(0, True)], 1)
    assert [path.read_bytes() for path in tmp_path.glob("s.db-wal")] == before
    foreseen = agent.log()
    agent.choose()
    assert agent.log().head(1).equals(foreseen)
