"""A mixin over vLLM's own scheduler that runs beam groups. It schedules nothing by itself."""

from collections.abc import Callable
from typing import Any

from beamkit.engines.vllm import wire
from beamkit.engines.vllm.setup import PoolSizes
from beamkit.vllm_plugin.compat import checks, scheduling
from beamkit.vllm_plugin.groups import Group
from beamkit.vllm_plugin.plan import Plan


class BeamScheduling(scheduling.SchedulerHooks):
    def __init__(self, *args: Any, **kwargs: Any):
        super().__init__(*args, **kwargs)
        self.groups: dict[str, Group] = {}
        # A request that cannot run goes through vLLM as a one-token request, to carry its error.
        self._refusals: dict[str, str] = {}
        self._most_groups = PoolSizes.of(self.vllm_config).state_slots or self.most_rows

    def add_request(self, request: Any) -> None:
        extra = request.sampling_params and request.sampling_params.extra_args
        encoded = extra.get(wire.KEY) if extra else None
        if isinstance(encoded, bytes):
            group = Group(request.request_id, encoded, self.block_sources)
            if group.width <= self.most_rows:
                self.groups[request.request_id] = group
            else:
                self._refuse(
                    request,
                    f"beam_width ({group.width}) is more than vLLM's max_num_seqs "
                    f"({self.most_rows}), so the beams can never run together.",
                )
        super().add_request(request)

    def _refuse(self, request: Any, reason: str) -> None:
        self._refusals[request.request_id] = reason
        request.max_tokens = 1

    def _width(self, request: Any) -> int:
        group = self.groups.get(request.request_id)
        return group.width if group else 1

    def cacheable_tokens(self, request: Any, tokens: int) -> int:
        # What the leader "generates" is a placeholder, and its blocks hold any beam's KV.
        return (
            min(tokens, request.num_prompt_tokens) if request.request_id in self.groups else tokens
        )

    def allocate(self, request: Any, allocate: Callable[[int], Any]) -> Any:
        if not self.groups:
            return allocate(0)
        group = self.groups.get(request.request_id)
        if not self.is_running(request):
            return self._admit(request, group, allocate)
        position = request.num_computed_tokens
        if group is None or position < group.prompt_length:
            return allocate(0)
        granted = allocate(sum(blocks.needed(position) for blocks in group.blocks.values()))
        if granted is not None:
            for blocks in group.blocks.values():
                blocks.extend(position)
        return granted

    def _admit(self, request: Any, group: Group | None, allocate: Callable[[int], Any]) -> Any:
        if sum(map(self._width, self.running)) + self._width(request) > self.most_rows:
            return None
        if group is None or not self.running:
            return allocate(0)
        if sum(other.request_id in self.groups for other in self.running) >= self._most_groups:
            return None
        return allocate(group.wanted_blocks)

    def on_preempt(self, request: Any) -> bool:
        group = self.groups.get(request.request_id)
        if group is None:
            return False
        self.finished_req_ids.update(group.restart())
        if not self.running:  # it had the whole cache, and that was not enough
            del self.groups[request.request_id]
            self._refuse(
                request,
                f"{group.width} beams of up to {group.spec.max_tokens} tokens do not fit in vLLM's "
                "KV cache. Lower beam_width or max_tokens, or give the cache more memory.",
            )
        return True

    def on_free(self, request: Any) -> None:
        self._refusals.pop(request.request_id, None)
        if group := self.groups.pop(request.request_id, None):
            self.finished_req_ids.update(group.release())

    def is_done(self, request: Any) -> bool:
        group = self.groups.get(request.request_id)
        return group is not None and group.trellis.done

    def schedule(self, *args: Any, **kwargs: Any) -> Any:
        self.reserve_tokens(sum(self._width(request) - 1 for request in self.running))
        output, plan = super().schedule(*args, **kwargs), Plan()
        if not self.groups:
            return output
        for new in output.scheduled_new_reqs:
            if new.req_id in self.groups:
                self.groups[new.req_id].leader = new
        for request_id in list(output.num_scheduled_tokens):
            group = self.groups.get(request_id)
            position = self.requests[request_id].num_computed_tokens - 1
            if group is None or position < group.prompt_length - 1:
                continue
            plan.steps.append(step := group.step(position))
            if step.spec is None:
                fresh = {index: blocks.announce() for index, blocks in group.blocks.items()}
                if group.forked:
                    self.continue_shadows(output, group.rows, position, fresh, group.leader)
                else:
                    self.fork_shadows(output, group.rows, position, fresh, group.leader)
                group.forked = True
        output.beamkit_plan = plan
        return output

    def update_from_output(self, scheduled: Any, computed: Any) -> Any:
        plan = getattr(scheduled, "beamkit_plan", None)
        for index, step in enumerate(plan.steps if plan else ()):
            group = self.groups.get(step.rows[0])
            if group is not None and not self.is_stale(self.requests[step.rows[0]]):
                group.ingest(computed.beamkit_readout.record(index))
        groups, refusals = dict(self.groups), dict(self._refusals)
        by_client = super().update_from_output(scheduled, computed)
        if groups or refusals:
            for outputs in by_client.values():
                outputs.outputs = [
                    output for output in outputs.outputs if _deliver(output, groups, refusals)
                ]
        return by_client


def _deliver(output: Any, groups: dict[str, Group], refusals: dict[str, str]) -> bool:
    """Put a finished search's answer into its output. Earlier outputs hold only placeholders."""
    if output.request_id in refusals:
        output.kv_transfer_params = wire.encode_answer(refusals[output.request_id])
    elif (group := groups.get(output.request_id)) is not None:
        group.held_output = scheduling.carry_statistics(group.held_output, output)
        if output.finish_reason is None:
            return False
        if group.trellis.done:
            answer = group.answer()
            output.kv_transfer_params = wire.encode_answer(answer)
            if not isinstance(answer, str):
                output.new_token_ids = answer[0].token_ids
    return True


def make_scheduler(*args: Any, **kwargs: Any) -> Any:
    """Stands in for a class as vLLM's `scheduler_cls`, since the base depends on the config."""
    config = kwargs["vllm_config"]
    checks.check_engine(config)
    base = scheduling.base_scheduler(config)
    return type(f"Beam{base.__name__}", (BeamScheduling, base), {})(*args, **kwargs)
