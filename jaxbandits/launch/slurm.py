"""Queueing an array of shards, and the job after it, through submitit.

submitit's scripts and pickled tasks go to a folder that is the user's alone, since whoever may
write to a results folder must not get to run code. Only the logs go there.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import platformdirs

from jaxbandits.errors import InputError, JaxbanditsError
from jaxbandits.launch.request import FIXED_OPTIONS, Request
from jaxbandits.launch.tasks import ReportTask, ShardTask, python_command
from jaxbandits.store.files import writing_to
from jaxbandits.store.folder import Folder

# How often a shard is requeued at its time limit. Pre-emptions do not count, in jobs of over ten
# minutes: below that, submitit cannot tell them apart.
_MOST_TIMEOUTS = 20
# submitit and Slurm read % in a log's path as a pattern, and sbatch drops backslashes.
_NOT_TEXT = re.compile(r"[%\\\x00-\x1f]")
# Most of sbatch's variables are named after their options.
_VARIABLES = {"time": "timelimit", "mem": "mem_per_node", "array": "array_inx"}


def require_submitit() -> Any:
    try:
        # Its own set-up of logging would close every handler that the caller has.
        with _environment({"SUBMITIT_LOG_LEVEL": "NOCONFIG"}):
            import submitit
    except ImportError:
        raise InputError(
            "submitting to Slurm needs submitit; install it with `python -m pip install submitit`, "
            "or pass --local"
        ) from None
    return submitit


class Queue:
    """One submission into a results folder."""

    def __init__(self, request: Request, folder: Folder):
        self._request, self._folder = request, folder
        self._private = platformdirs.user_state_path("jaxbandits") / "slurm" / uuid.uuid4().hex
        # A link stands in for a name that the script would misread.
        self._logs = self._private / "logs" if _NOT_TEXT.search(str(folder.logs)) else folder.logs

    def scripts(self, count: int) -> str:
        """The two batch scripts, as `submit` would write them."""

        def script(parameters: dict[str, Any], count: int) -> str:
            # submitit has no public way to this, which is why its version is bounded.
            executor = self._executor(parameters, count)
            executor.parameters |= {"map_count": count} if count > 1 else {}
            return executor._make_submission_file_text(executor._submitit_command_str, "")

        report = script(self._request.for_report("ARRAY_ID"), 1)
        return f"{script(self._request.for_shards(), count)}\n{report}"

    def submit(self, tasks: Sequence[ShardTask]) -> tuple[str, str]:
        """Returns the ids of the array and the report. An InputError means that none is queued."""
        try:
            self._make_folders()
            array = self._submit(self._request.for_shards(), tasks)
        except InputError:
            shutil.rmtree(self._private, ignore_errors=True)
            raise
        report = [ReportTask(self._folder.path, self._private)]
        with contextlib.suppress(InputError):  # some partitions take no job without a GPU
            return array, self._submit(self._request.for_report(array), report)
        try:
            return array, self._submit(self._request.for_report(array, lean=False), report)
        except InputError as error:
            raise JaxbanditsError(
                f"array {array} is queued, but its report is not. {error}\n"
                "Run `jaxbandits report` on the folder once the array has ended."
            ) from None

    def _make_folders(self) -> None:
        try:
            for folder in (self._private.parent, self._private):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{self._private.parent}: cannot be written ({error.strerror}); set XDG_STATE_HOME "
                "to a folder of your own that the nodes share"
            ) from None
        # A task that cannot open its log fails without a word.
        with writing_to(self._folder.logs):
            self._folder.logs.mkdir(exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder.logs).close()
        if self._logs != self._folder.logs:
            self._logs.symlink_to(self._folder.logs)

    def _executor(self, parameters: dict[str, Any], count: int) -> Any:
        class Anywhere(require_submitit().SlurmExecutor):  # type: ignore[misc]
            @classmethod
            def affinity(cls) -> int:
                return 1  # a dry run needs no Slurm

        python = shlex.join(python_command())
        executor = Anywhere(self._private, max_num_timeout=_MOST_TIMEOUTS, python=python)
        log = str(self._logs / f"{'%A_%a' if count > 1 else '%j'}_0_log.out")
        executor.update_parameters(**parameters)
        # submitit names a log in its own folder first, and the last name counts.
        executor.update_parameters(
            additional_parameters=parameters["additional_parameters"] | {"output": log},
            srun_args=[*parameters.get("srun_args", ()), "--output", log],
        )
        return executor

    def _submit(self, parameters: dict[str, Any], tasks: Sequence[Any]) -> str:
        executor, errors = self._executor(parameters, len(tasks)), require_submitit().core.utils
        hidden = dict.fromkeys(_interfering(parameters))
        try:
            # submitit prints what sbatch said, and the error has it too.
            with (
                _environment(hidden),
                contextlib.redirect_stderr(io.StringIO()),
                writing_to(self._private),
            ):
                return executor.submit_array(tasks)[0].job_id.partition("_")[0]
        except errors.FailedJobError as error:
            raise InputError(f"Slurm refused the job: {error}") from None
        except errors.FailedSubmissionError as error:
            cause = str(error).partition("\n")[0]
            raise JaxbanditsError(f"{cause}; see with squeue whether a job is queued") from None


def _interfering(parameters: dict[str, Any]) -> set[str]:
    """The environment variables that would make a job other than its script says.

    submitit's `clean_env` would also hide SLURM_CONF, and defaults such as SBATCH_ACCOUNT.
    """
    options = [*parameters, *parameters["additional_parameters"], *FIXED_OPTIONS, "array"]
    names = {f"SBATCH_{_VARIABLES.get(key, key)}".upper().replace("-", "_") for key in options}
    names.add("SUBMITIT_PREEMPT_SIGNAL")
    if "SLURM_JOB_ID" in os.environ:  # a job would hand down its own sizes and ids
        inherited = re.compile(r"SLURMD?_(?!CONF|JWT|CLUSTERS)|SRUN_|SUBMITIT_(EXECUTOR|FOLDER)")
        names.update(filter(inherited.match, os.environ))
    return names


@contextlib.contextmanager
def _environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Sets these variables for a while. None unsets one."""
    before = {name: os.environ.pop(name) for name in values if name in os.environ}
    os.environ.update({name: value for name, value in values.items() if value is not None})
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
