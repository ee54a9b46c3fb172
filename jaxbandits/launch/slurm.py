"""A Slurm array of shards, and the job after it, through submitit."""

import contextlib
import hashlib
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from jaxbandits.errors import InputError
from jaxbandits.launch.tasks import ReportTask, ShardTask

# How often a shard is requeued at its time limit. Pre-emptions do not count, in jobs of over ten
# minutes: below that, submitit cannot tell them apart.
_MOST_TIMEOUTS = 20
_WARNING_SECONDS, _REPORT_MINUTES = 60, 30
_OWN_FLAGS = {"time": "--time", "cpus-per-task": "--cpus", "array": "--shards and --at-once"}
_FIXED = ("output", "error", "open-mode", "signal", "wrap", "nodes", "ntasks", "ntasks-per-node")
# The report needs no GPU, and no node to itself.
_NOT_FOR_REPORT = re.compile(r".*(gpu|gres|tres).*|exclusive|constraint|nodelist|time-min")
_TIME = re.compile(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,2}){0,2})")
# submitit and Slurm read % in a log's path as a pattern, and sbatch drops backslashes.
_NOT_TEXT = re.compile(r"[%\\\x00-\x1f]")


@dataclass(frozen=True)
class Request:
    """What each task asks of Slurm."""

    name: str
    minutes: int
    cpus: int | None
    at_once: int | None
    options: dict[str, str | bool]
    setup: list[str]

    @property
    def has_gpu(self) -> bool:
        asked = (str(value) for key, value in self.options.items() if key.startswith("gpus"))
        return any(not re.fullmatch(r"(.*:)?0", value) for value in asked) or bool(
            re.search(r"\bgpu\b(?!:0)", str(self.options.get("gres", "")))
        )

    def for_shards(self) -> dict[str, Any]:
        parameters = self._common(self.name, self.minutes, self.options)
        if self.cpus:
            # Some versions of srun do not inherit it.
            parameters |= {
                "cpus_per_task": self.cpus,
                "srun_args": [f"--cpus-per-task={self.cpus}"],
            }
        return parameters | ({"array_parallelism": self.at_once} if self.at_once else {})

    def for_report(self, array: str, lean: bool = True) -> dict[str, Any]:
        options = {
            key: value
            for key, value in self.options.items()
            if not (lean and _NOT_FOR_REPORT.fullmatch(key))
        }
        # After any ending: a report that names the failed shards is better than none.
        options["dependency"] = f"afterany:{array}"
        minutes = min(self.minutes, _REPORT_MINUTES) if lean else self.minutes
        return self._common(f"{self.name}-report", minutes, options)

    def _common(self, name: str, minutes: int, options: dict[str, str | bool]) -> dict[str, Any]:
        escaped = {
            key.replace("-", "_"): value if value is True else str(value).replace("\\", "\\\\")
            for key, value in options.items()
        }
        return {
            "job_name": re.sub(r"[^\w.-]", "_", name),
            "time": minutes,
            "signal_delay_s": min(_WARNING_SECONDS, 15 * minutes),
            "stderr_to_stdout": True,
            "wckey": None,
            "setup": self.setup or None,
            "additional_parameters": escaped
            if "no_requeue" in escaped
            else {"requeue": True} | escaped,
        }


def parse_minutes(time: int | str) -> int:
    """A time limit in any of Slurm's forms, rounded up."""
    seconds = 0
    if match := _TIME.fullmatch(str(time)):
        numbers = [int(number) for number in match[2].split(":")]
        units = (3600, 60, 1) if match[1] or len(numbers) == 3 else (60, 1)
        seconds = int(match[1] or 0) * 86_400 + sum(map(int.__mul__, numbers, units))
    if not seconds:
        raise InputError(
            f"time: should be minutes, H:MM:SS or D-H:MM:SS, and more than 0, not {time!r}"
        )
    return -(-seconds // 60)


def check_options(options: Mapping[str, Any]) -> dict[str, str | bool]:
    """sbatch's long options, without dashes in front. True stands for one that takes no value."""
    checked: dict[str, str | bool] = {}
    for given, value in options.items():
        key = str(given).removeprefix("--").replace("_", "-")
        if value is None or value is False:
            continue
        if not re.fullmatch(r"[a-z][a-z0-9-]+", key):
            raise InputError(f"slurm: {given!r} should be a long option of sbatch, as in qos=low")
        if key in _OWN_FLAGS or key in _FIXED:
            fix = f"use {_OWN_FLAGS[key]}" if key in _OWN_FLAGS else "leave it out"
            raise InputError(f"slurm: submit sets {key!r} itself; {fix}")
        if not str(value).isprintable() or not str(value):
            raise InputError(f"{key}: should be one line of text, not {value!r}")
        checked[key] = value if value is True else str(value)
    return checked


def require_submitit() -> Any:
    try:
        import submitit
    except ImportError:
        raise InputError(
            "submitting to Slurm needs submitit; install it with `python -m pip install submitit`, "
            "or pass --local"
        ) from None
    return submitit


def scripts(request: Request, logs: Path, count: int) -> str:
    """The two batch scripts, as `submit_array` and `submit_report` would write them."""

    class Anywhere(require_submitit().SlurmExecutor):  # type: ignore[misc]
        @classmethod
        def affinity(cls) -> int:
            return 1

    def script(parameters: dict[str, Any]) -> str:
        executor = Anywhere(_plain_path(logs))
        executor.parameters = parameters
        return executor._make_submission_file_text(executor._submitit_command_str, "")

    array = request.for_shards() | ({"map_count": count} if count > 1 else {})
    return f"{script(array)}\n{script(request.for_report('ARRAY_ID'))}"


def submit_array(request: Request, logs: Path, tasks: Sequence[ShardTask]) -> str:
    """Returns the array's id."""
    return _submit(request.for_shards(), logs, tasks)


def submit_report(request: Request, logs: Path, task: ReportTask, array: str) -> str:
    try:
        return _submit(request.for_report(array), logs, [task])
    except InputError:  # some partitions take no job without a GPU
        return _submit(request.for_report(array, lean=False), logs, [task])


def _submit(parameters: dict[str, Any], logs: Path, tasks: Sequence[Any]) -> str:
    submitit, plain = require_submitit(), _plain_path(logs)
    logs.mkdir(exist_ok=True)
    if plain != logs and not plain.is_symlink():
        plain.parent.mkdir(parents=True, exist_ok=True)
        plain.symlink_to(logs)
    executor = submitit.SlurmExecutor(plain, max_num_timeout=_MOST_TIMEOUTS)
    executor.update_parameters(**parameters)
    try:
        # submitit prints what sbatch said, and the error has it too.
        with _outside_any_job(), contextlib.redirect_stderr(io.StringIO()):
            jobs = executor.submit_array(tasks)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the job: {error}") from None
    return jobs[0].job_id.partition("_")[0]


def _plain_path(logs: Path) -> Path:
    """`logs`, or else where to link to it from, if the script would misread its name."""
    if not _NOT_TEXT.search(str(logs)):
        return logs
    name = hashlib.sha256(os.fsencode(logs)).hexdigest()[:16]
    return platformdirs.user_cache_path("jaxbandits") / "slurm" / name


@contextlib.contextmanager
def _outside_any_job() -> Iterator[None]:
    """Jobs submitted from a job would inherit its sizes and ids.

    submitit's `clean_env` would also hide SLURM_CONF and the user's SBATCH_ defaults.
    """
    inherited = re.compile(r"SLURMD?_(?!CONF|JWT|CLUSTERS)|SRUN_|SUBMITIT_(EXECUTOR|FOLDER)")
    names = [name for name in os.environ if inherited.match(name) and "SLURM_JOB_ID" in os.environ]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
