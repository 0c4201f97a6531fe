import json
import runpy

import pytest
from support import ROOT, of_type, results, shared

from hintloop.testing import Call


@pytest.fixture
def turns(state):
    """Plays one turn for each action, and gives the hints up to the one that stops the run."""

    def play(actions):
        hints = []
        for action in actions:
            action()
            hints.append(state.hints.preview(state))
            state.hints.commit(hints[-1])
            if hints[-1].stuck:
                break
        return hints

    return play


def warned(hints):
    return [turn for turn, hint in enumerate(hints, 1) if "loop" in hint.warnings]


def test_one_call_with_one_result_is_named_and_then_stopped(turns, ran):
    hints = turns([lambda: ran("cat notes.txt")] * 50)
    assert warned(hints) == list(range(3, 21))
    assert "LOOP: Bash(cat notes.txt) keeps giving the same result." in hints[2].text
    assert "is stopped" not in hints[2].text and "is stopped" in hints[3].text
    assert "Bash(cat notes.txt)" in hints[-1].stuck


@pytest.mark.parametrize("length", [1, 2, 4, 5, 11])
def test_an_exact_cycle_is_stopped_within_25_iterations(turns, ran, length):
    hints = turns(lambda n=n: ran(f"step {n % length}") for n in range(50))
    assert hints[-1].stuck and len(hints) + 1 <= 25  # the first hint came before any call
    assert len(warned(hints)) > 3
    assert "Bash(step 0)" in hints[-1].text


def test_a_cycle_of_parallel_calls_is_warned_before_it_is_stopped(turns, ran):
    hints = turns([lambda: [ran(f"step {n}") for n in range(30)]] * 50)
    assert hints[-1].stuck and len(hints) < 25 and len(warned(hints)) > 3


def test_anything_new_starts_the_count_again(turns, ran):
    hints = turns(lambda n=n: ran("same" if n % 15 else f"new {n}") for n in range(100))
    assert len(hints) == 100 and "loop" not in hints[15].warnings


def test_the_same_call_with_new_results_is_progress(turns, ran):
    assert not warned(turns(lambda n=n: ran("./time-it", output=f"{n}.5s") for n in range(30)))


def test_wording_and_timing_do_not_disguise_a_loop(state, turns):
    def attempt(n):
        output = f"<Thing at 0x7f00{n:04}>\n1 failed in 0.{n}s\nAll of it is in /scratch/{n}.log"
        result = {"output": output, "exit_code": 1, "output_file": f"/scratch/{n}.log"}
        state.record_call("Bash", {"command": "pytest", "description": f"Try {n}"}, result)

    assert turns(lambda n=n: attempt(n) for n in range(25))[-1].stuck


def test_the_same_failure_between_edits(turns, ran, edited):
    def attempt(n):
        edited(new=f"try {n}")
        ran("pytest", 1, f'File "a.py", line {n}\na.py:{n}: AssertionError')

    hints = turns(lambda n=n: attempt(n) for n in range(50))
    assert warned(hints) == list(range(4, 17)) and hints[-1].stuck
    assert "Bash(pytest) has failed in the same way 4 times" in hints[3].text


def test_a_wide_change_beside_an_old_failure_is_not_stopped(turns, ran, edited):
    def step(n):
        edited(f"module_{n}.py")
        ran("pytest", 1, "FAILED test_network.py\n1 failed, 50 passed")

    assert not any(hint.stuck for hint in turns(lambda n=n: step(n) for n in range(30)))


@pytest.mark.parametrize(
    ("command", "code", "output"),
    [
        ("pytest", 1, "{n} failed"),
        ("pytest", 0, "9 passed in 0.{n}s"),
        ("git add -A", 0, ""),
        ("grep -r old_name .", 1, ""),
    ],
)
def test_edits_that_move_the_work_on_are_no_loop(turns, ran, edited, command, code, output):
    def work(n):
        edited(new=f"change {n}")
        ran(command, code, output.format(n=n))

    assert not warned(turns(lambda n=n: work(n) for n in range(30)))


def test_an_edit_going_back_and_forth(turns, ran, edited):
    def flip(n):
        edited("a.py", *(("x", "y") if n % 2 else ("y", "x")))
        ran(f"look {n}")

    hints = turns(lambda n=n: flip(n) for n in range(5))
    assert warned(hints) == [4, 5]
    assert "Edit(a.py) keeps going back and forth" in hints[3].text


def test_reading_many_files_again_is_never_stopped(turns, ran):
    hints = turns(lambda n=n: ran(f"cat {n % 30}") for n in range(60))
    assert len(hints) == 60 and not hints[-1].stuck


def test_reading_again_after_compaction_is_progress(state, turns, ran):
    reads = [lambda n=n: ran(f"cat {n}") for n in range(12)]
    assert not warned(turns([*reads, state.hints.forget, *reads]))


def test_compaction_does_not_hide_a_loop(state, turns, ran):
    def turn(n):
        ran("cat big")
        if n % 4 == 3:
            state.hints.forget()

    assert turns(lambda n=n: turn(n) for n in range(24))[-1].stuck


def test_polling_a_live_job_is_no_loop_but_a_dead_one_is(hint, call, ran):
    job = call("Bash", command="sleep 600", run_in_background=True).data["background_job_id"]
    hint()
    for turn in range(40):
        call("BashOutput", bash_id=job) if turn < 20 else ran("sleep 5; cat log")
        assert "loop" not in hint().warnings
    call("KillBash", shell_id=job)
    for _ in range(4):
        call("BashOutput", bash_id=job)
    assert "loop" in hint().warnings


def test_a_loop_ends_the_run_and_the_next_run_starts_afresh(agent, server):
    again = Call("Glob", {"pattern": "*.py"})
    server.add(*[again] * 21, "Done.")
    run = agent.run("Go")
    ending = list(run)[-1]
    assert (ending.type, ending.kind) == ("error", "stuck") and "Glob(*.py)" in ending.error
    assert run.result.iterations <= 25
    assert agent.run("Try another way").wait().text == "Done."


def test_a_sub_agent_is_stopped_and_its_parent_goes_on(agent, server):
    task = Call("Task", {"description": "Look", "prompt": "Look around"})
    server.add(task, *[Call("Glob", {"pattern": "*.py"})] * 20, "It got stuck.")
    events = list(agent.run("Go"))
    assert "Stopped a loop" in results(events)[-1]["error"]
    assert events[-1].type == "done"
    assert "loop" not in of_type(events, "system_hint")[-1].warnings


@pytest.mark.slow
def test_real_runs(state):
    runs = map(json.loads, shared("data/trajectories.jsonl").read_text().splitlines())
    benchmark = runpy.run_path(str(ROOT / "benchmarks/hints.py"))
    replays = [(run, benchmark["replay"](run, state)) for run in runs]
    repeating = [hints for run, hints in replays if benchmark["repeats"](run)]
    resolved = [hints for run, hints in replays if run["resolved"]]
    assert repeating and all(map(warned, repeating))
    assert sum(bool(warned(hints)) for hints in resolved) <= len(resolved) / 10
    assert not any(hints[-1].stuck for hints in resolved)
    sizes = sorted(len(hint.text) for _, hints in replays for hint in hints)
    assert sizes[len(sizes) // 2] < 300
