"""Running shards as processes on this machine, where there is no Slurm."""

import os
import pickle
import subprocess
import time
from collections.abc import Sequence

from jaxbandits.errors import JaxbanditsError
from jaxbandits.launch.devices import core_count
from jaxbandits.launch.signals import held_signals
from jaxbandits.launch.tasks import ShardTask, python_command

_START = "import jaxbandits.launch.tasks as t; t.run_from_stdin()"


def run_locally(tasks: Sequence[ShardTask], at_once: int | None) -> None:
    """Runs the tasks, a few at a time, each on cores of its own. A failure stops them all."""
    count = min(len(tasks), core_count(), at_once or len(tasks))
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    free, waiting = [cores[index::count] for index in range(count)], list(tasks)
    running: dict[subprocess.Popen[bytes], tuple[ShardTask, list[int]]] = {}
    command = [*python_command(), "-c", _START]
    with held_signals() as signalled:
        try:
            while (waiting or running) and not signalled():
                while waiting and free:
                    process = subprocess.Popen(command, stdin=subprocess.PIPE)
                    task, own = running[process] = waiting.pop(0), free.pop()
                    assert process.stdin
                    with process.stdin as pipe:
                        pipe.write(pickle.dumps(own) + pickle.dumps(task))
                time.sleep(0.05)
                for process in [one for one in running if one.poll() is not None]:
                    task, own = running.pop(process)
                    free.append(own)
                    if process.returncode and not signalled():
                        raise JaxbanditsError(
                            f"shard {task.shard[0]}/{task.shard[1]} failed with status "
                            f"{process.returncode}; the same command resumes from the finished runs"
                        )
        finally:
            for process in running:
                process.terminate()
            for process in running:
                process.wait()
