"""Times resuming a conversation of 10,000 turns, and listing 1,000 conversations."""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from hintloop import CodingAgent, list_conversations
from hintloop.conversation import FileStore
from hintloop.testing import Call, Reply, ScriptedServer


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main(folder: Path) -> None:
    os.environ["HINTLOOP_HOME"] = str(folder / "home")
    (project := folder / "project").mkdir()
    (project / "a.py").write_text("value = compute(something, other)\n" * 30)
    reads = [
        Reply("Reading on.", [Call("Read", {"file_path": "a.py", "offset": n}, f"turn_{n}")])
        for n in (1, 2)
    ]
    with ScriptedServer(*reads) as server:
        options = {**server.options(), "working_directory": project}
        with CodingAgent(**options) as agent:
            agent.run("Read on", max_iterations=2).wait()

        # The records of a real second turn, repeated with new ids. Nothing is compacted.
        log = FileStore().path(agent.conversation_id)
        lines = log.read_text().splitlines(keepends=True)
        hints = [i for i, line in enumerate(lines) if '"role":"hint"' in line]
        turn = "".join(lines[hints[1] :])
        log.write_text(
            "".join(lines) + "".join(turn.replace("turn_2", f"turn_{n}") for n in range(3, 10_001))
        )
        resume = median_ms(lambda: CodingAgent(**options, resume=agent.conversation_id).close())
        print(f"resume 10,000 turns ({log.stat().st_size / 1e6:.0f} MB): {resume:.0f} ms")

    for number in range(999):
        header = json.dumps(json.loads(lines[0]) | {"id": f"copy-{number}"})
        log.with_stem(f"copy-{number}").write_text(f"{header}\n{turn * 100}")
    assert len(list_conversations(project)) == 1000
    print(f"list 1,000 conversations: {median_ms(lambda: list_conversations(project)):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
