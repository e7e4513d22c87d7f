"""Threads, forks, Ctrl-C, progress and the cache of compiled code."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT
from numpy.testing import assert_array_equal

import steersman as st
from steersman.core.threads import thread_count

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def python(code, **env):
    args = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(args, env=os.environ | env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_several_threads_solve_one_model_at_once():
    mdp, discounts = st.examples.random(20_000), [0.5, 0.9, 0.99, 0.999] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda discount: st.solve(mdp, discount).values, discounts))
    for discount, values in zip(discounts, together, strict=True):
        assert_array_equal(values, st.solve(mdp, discount).values)


def test_the_answer_does_not_depend_on_the_number_of_threads():
    code = """
        import hashlib, threading, steersman as st
        from steersman.examples import inventory, queue, random
        for mdp in random(30_000), queue(100_000), inventory(150):
            print(hashlib.sha256(st.solve(mdp, 0.999).values).hexdigest())
        print(threading.active_count())
    """
    one, three = (python(code, STEERSMAN_THREADS=threads).split() for threads in "13")
    assert one[:-1] == three[:-1]
    assert (one[-1], three[-1]) == ("1", "3")


@posix
def test_a_forked_child_can_solve():
    code = """
        import multiprocessing, steersman as st
        mdp = st.examples.random(20_000)
        here = st.solve(mdp, 0.9)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            there = pool.starmap(st.solve, [(mdp, 0.9)] * 2)
        print([bool((s.values == here.values).all()) and s.policy == here.policy for s in there])
    """
    assert python(code, STEERSMAN_THREADS="2") == "[True, True]\n"


@posix
def test_a_forked_child_is_told_that_it_cannot_use_frames_rather_than_hang():
    code = """
        import multiprocessing, steersman as st
        solution = st.solve(st.examples.forest(), 0.9)
        solution.to_frame()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply_async(solution.to_frame, error_callback=print).wait(60)
    """
    assert "load the model before forking" in python(code)


@posix
@pytest.mark.parametrize(
    ("parent", "works"),
    [
        ("", True),
        ("import polars as pl; pl.DataFrame({'a': [1]})", True),
        ("import polars as pl; pl.read_csv(b'a\\n1')", False),
        ("import steersman.core.threads, polars as pl; pl.Series([2, 1]).sort()", False),
    ],
)
def test_a_child_forked_after_the_users_own_polars_works_or_says_why_not(tmp_path, parent, works):
    code = f"""
        import os, signal
        {parent}
        if os.fork():
            raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
        signal.alarm(100)
        import steersman as st, steersman.core.threads
        steersman.core.threads.POLARS_WAIT = 0.5
        for job in (
            lambda: st.load({str(ROOT / "examples" / "machine.csv")!r}),
            lambda: st.examples.forest().save({str(tmp_path / "m.drn")!r}),
            lambda: st.rollout(st.examples.forest(), "uniform", 10_000, 20),
        ):
            try:
                job()
            except RuntimeError as error:
                print(error)
    """
    assert python(code).count("load the model before forking") == (0 if works else 3)


V1 = "4:memory:/x\n3:cpu,cpuacct:/docker/a1/job\n0::/\n"


@pytest.mark.parametrize(
    ("groups", "quotas", "cpus"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/\n", {"cpu.max": ""}, 64),
        ("0::/pod/app\n", {"pod/cpu.max": "3 1", "pod/app/cpu.max": "8 1", "b/cpu.max": "1 1"}, 3),
        ("0::/pod/app\n", {"pod/cpu.max": "max 1", "pod/app/cpu.max": "8 1"}, 8),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        (
            V1,
            {f"cpu,cpuacct/job/cpu.cfs_{x}_us": n for x, n in [("quota", "5"), ("period", "2")]},
            3,
        ),
        (None, {}, 64),
    ],
)
def test_the_number_of_threads_respects_a_quota(tmp_path, monkeypatch, groups, quotas, cpus):
    for name, text in (quotas | ({} if groups is None else {"memberships": groups})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("steersman.core.cpus.MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr("steersman.core.cpus.CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.delenv("STEERSMAN_THREADS", raising=False)
    assert thread_count.__wrapped__() == cpus


def test_kernels_keep_no_array_alive():
    mdp = st.examples.queue(500)
    probabilities = weakref.ref(mdp.dynamics.rows.probabilities)
    st.solve(mdp, 0.999)
    del mdp
    gc.collect()
    assert probabilities() is None


def test_a_thread_can_solve_after_the_main_thread_has_ended():
    code = """
        import threading, steersman as st
        def late():
            threading.main_thread().join()
            print(st.solve(mdp, 0.9).error_bound < 1e-4)
        mdp = st.examples.random(20_000)
        st.solve(mdp, 0.5)
        threading.Thread(target=late).start()
    """
    assert python(code, STEERSMAN_THREADS="2") == "True\n"


@posix
@pytest.mark.parametrize(
    ("model", "method"),
    [
        ("queue(20_000)", "value-iteration"),
        ("random(30_000)", "policy-iteration"),  # the LU fills in, for many minutes
        ("random(30_000)", "linear-programme"),
    ],
)
def test_a_long_solve_shows_progress_and_stops_at_ctrl_c(model, method):
    code = f"""
        import signal, steersman as st
        from steersman.cli.main import main
        signal.signal(signal.SIGINT, signal.default_int_handler)
        st.solve(st.examples.queue(), 0.999, method="{method}")
        st.examples.NAMED["long"] = lambda: st.examples.{model}
        raise SystemExit(main(["solve", "long", "--discount", "0.999999", "--method", "{method}"]))
    """
    args = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(args, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert child.stderr.readline().startswith("iteration ")
            child.send_signal(signal.SIGINT)
            out, err = child.communicate(timeout=20)
        finally:
            child.kill()
    assert (child.returncode, out) == (130, "")
    assert "Traceback" not in err


def test_the_library_is_silent_in_a_pipe_unless_asked(monkeypatch, capsys):
    monkeypatch.setattr("steersman.core.progress.QUIET_SECONDS", 0)
    st.solve(st.examples.forest(), 0.9)
    assert capsys.readouterr() == ("", "")
    st.solve(st.examples.forest(), 0.9, progress=True)
    assert capsys.readouterr().err.startswith("iteration 0: error")


@pytest.fixture
def package(tmp_path):
    """A copy with nothing compiled."""
    uncompiled = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(st.__file__).parent, tmp_path / "steersman", ignore=uncompiled)


def test_a_read_only_install_says_once_that_it_compiles_and_caches_elsewhere(package, tmp_path):
    for folder in [package, *package.rglob("*/")]:
        (folder / "__pycache__").touch()  # a file in its place stops even the superuser
    args = [sys.executable, "-m", "steersman", "solve", "forest", "--discount", "0.9"]
    env = os.environ | dict.fromkeys(["PYTHONPATH", "HOME", "XDG_CACHE_HOME"], str(tmp_path))
    cold, warm = (subprocess.run(args, env=env, capture_output=True, text=True) for _ in range(2))
    assert cold.stderr.count("note: compiling") == 1
    assert (warm.stdout, warm.stderr) == (cold.stdout, "")
    assert "Error bound" in warm.stdout


def test_an_edit_to_a_helper_in_another_file_is_not_hidden_by_the_cache(package, tmp_path):
    code = """
        import numpy as np
        from steersman.planning.exploring import Exploring, _explore
        chances = np.empty(2)
        _explore(np.array([0, 2]), np.array([1.0, 0.0]), Exploring(0.5), np.zeros(1), chances)
        print(chances[1], sum(_explore.stats.cache_hits.values()))
    """
    assert python(code, PYTHONPATH=str(tmp_path)) == "0.25 0\n"
    assert python(code, PYTHONPATH=str(tmp_path)) == "0.25 1\n"
    helper = package / "core" / "exploration.py"
    helper.write_bytes(helper.read_bytes().replace(b"epsilon / available", b"epsilon / 4"))
    assert python(code, PYTHONPATH=str(tmp_path)) == "0.125 0\n"
