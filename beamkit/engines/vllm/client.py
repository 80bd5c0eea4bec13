"""Driving searches through an offline `LLM`."""

import uuid
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

from beamkit.engines.vllm import wire
from beamkit.engines.vllm.inputs import engine_input, sampling_params
from beamkit.errors import RowError, first_line
from beamkit.models.info import ModelInfo
from beamkit.models.settings import Job
from beamkit.search.trellis import Path

# A longer list of choices goes to the workers once, and not with every request.
_INLINE_CHOICES = 256


class Submission(NamedTuple):
    id: int
    job: Job | RowError
    lora: Any = None
    priority: int = 0
    cache_salt: str | None = None


class _Catalogues:
    """The long lists of choices that requests in flight refer to."""

    def __init__(self, llm: Any):
        self._llm = llm
        self._names: dict[Sequence[str], str] = {}

    def name(self, choices: Sequence[str] | None) -> str | None:
        if choices is None or len(choices) <= _INLINE_CHOICES:
            return None
        if choices not in self._names:
            name = self._names[choices] = uuid.uuid4().hex
            self._llm.collective_rpc("beamkit_hold_choices", args=(name, list(choices)))
        return self._names[choices]

    def keep_only(self, jobs: Iterable[Job]) -> None:
        if not self._names:
            return
        wanted = {job.spec.constraints.choices for job in jobs}
        for choices in [choices for choices in self._names if choices not in wanted]:
            self._llm.collective_rpc("beamkit_hold_choices", args=(self._names.pop(choices), None))


def search(
    llm: Any, info: ModelInfo, submissions: Iterable[Submission | None], limit: int
) -> Generator[tuple[Submission, list[Path] | RowError], None, None]:
    """Yield each submission with its n-best list as it finishes, with at most `limit` in flight.

    A `None` says that no other is waiting yet.
    """
    engine, catalogues = llm.llm_engine, _Catalogues(llm)
    stream, ended = iter(submissions), False
    flying: dict[str, tuple[Submission, Job]] = {}
    try:
        while True:
            while len(flying) < limit:
                try:
                    own = next(stream)
                except StopIteration:
                    own, ended = None, True
                if own is None:
                    break
                if isinstance(job := own.job, RowError):
                    yield own, job
                    continue
                name = f"beam-{uuid.uuid4().hex}"
                params = sampling_params(job.spec, catalogues.name(job.spec.constraints.choices))
                prompt = engine_input(info, job, own.cache_salt)
                try:
                    engine.add_request(
                        name, prompt, params, lora_request=own.lora, priority=own.priority
                    )
                except ValueError as error:
                    yield own, RowError(f"vLLM refused the request: {first_line(error)}")
                else:
                    flying[name] = own, job
            catalogues.keep_only(job for _, job in flying.values())
            if ended and not flying:
                return
            for output in engine.step() if flying else ():
                if output.finished and output.request_id in flying:
                    own, _ = flying.pop(output.request_id)
                    try:
                        answer: list[Path] | RowError = wire.decode_answer(output)
                    except RowError as error:
                        answer = error
                    yield own, answer
    finally:
        if flying:
            engine.abort_request(list(flying))
            catalogues.keep_only(())
