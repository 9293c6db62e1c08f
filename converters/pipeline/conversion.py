"""What a run and a dry run share: the loaded job, and the one judgement of its plan."""

from collections.abc import Iterator
from dataclasses import replace

from converters.core.errors import MindshardError
from converters.core.notices import Notice, warning
from converters.core.rejects import MALFORMED
from converters.encoding.document_end import chat_stop_warnings
from converters.mindrecord.official_writer import require_mindspore
from converters.pipeline import stages
from converters.pipeline.plan.mix_notices import of_mix
from converters.pipeline.plan.planner import Plan
from converters.pipeline.plan.samples import EncodeTotals, InputPlace, SampleCollector
from converters.pipeline.plan.warnings import notices_of
from converters.pipeline.publish.destination import Destination
from converters.pipeline.request import Request
from converters.pipeline.target_warnings import warnings_on_target
from converters.sources.forms.tokenised import TOKENISED
from converters.sources.inputs import BaseInput

_HEADER_CUT = warning(
    "answer_header_cut",
    "A prompt that --max-prompt-tokens cuts loses the header before its answer.",
    "--truncate left keeps that, and drop leaves the sample out.",
    manual="Pass `--truncate left` or `--truncate drop`.",
)


class Conversion:
    def __init__(self, request: Request, is_brief: bool = False) -> None:
        """`is_brief` if only a little of the input will be encoded."""
        self.request, self.recipe, self.notices = request, request.recipe, request.notices
        if stages.write_settings(self.recipe).through_mindspore:
            require_mindspore()
        self.inputs = request.inputs()
        self.model = stages.model_files(self.recipe, request.base)
        self.job = stages.encode_job(
            request.recipe, self.model, request.base, self.inputs, self.notices
        )
        if is_brief:  # too little text to repay loading the fast encoder
            self.job = replace(self.job, fast=self.recipe.encoder == "fast")
        self.ids = self.job.ids  # loads the encoders: before the workers fork, and any work

    def collector(self, inputs: list[BaseInput]) -> SampleCollector:
        places = [InputPlace(entry.name, entry.source_number, entry.split) for entry in inputs]
        return SampleCollector(places, self.ids.size)

    def refuse_malformed(self, totals: EncodeTotals) -> None:
        if MALFORMED in totals.first_rejects and not self.recipe.skip_bad:
            raise MindshardError(totals.first_rejects[MALFORMED].refusal(totals.advice[MALFORMED]))

    def judge(self, plan: Plan, is_whole: bool = True, place: Destination | None = None) -> None:
        """Adds the plan's warnings to `notices`, and raises if it must not be written.

        Unless it `is_whole`, more records may follow, so nothing is held to be missing.
        """
        self.refuse_malformed(plan.samples.totals)
        if is_whole:
            self._refuse_no_rows(plan)
            for problem in self.fields_not_found(plan):
                raise MindshardError(problem)
        self.notices.extend(self._notices_on(plan, is_whole, place))
        if self.recipe.strict and self.notices.warnings:
            lines = "".join(f"\nWarning: {text}" for text in self.notices.warnings)
            raise MindshardError(f"Nothing was written, because --strict allows no warning.{lines}")

    def _refuse_no_rows(self, plan: Plan) -> None:
        if len(plan.samples):
            return
        for reason, first in plan.first_rejects().items():
            dropped = ", ".join(f"{count:,} {code}" for code, count in plan.counts.dropped.items())
            remedy = (
                plan.samples.totals.remedy_for(reason) or "Check the options that drop records."
            )
            raise MindshardError(
                f"No rows to write: every record was dropped ({dropped}). "
                f"The first: {first.place}: {first.detail}. {remedy}"
            )
        names = ", ".join(plan.samples.input_names[:5])
        raise MindshardError(f"No rows to write: there are no records in {names}.")

    def fields_not_found(self, plan: Plan) -> Iterator[str]:
        for number, found in plan.samples.totals.slots_found.items():
            source = self.recipe.sources[number]
            optional = {"role", "content"}
            if source.llama_factory and source.fields.get("input") == "input":  # its default
                optional.add("input")
            for slot in sorted(source.fields.keys() - found - optional):
                name = source.fields[slot]
                yield f"{source.title}: no record has the field {name!r}, named as the {slot}."

    def _notices_on(
        self, plan: Plan, is_whole: bool, place: Destination | None
    ) -> Iterator[Notice]:
        recipe, job = self.recipe, self.job
        if plan.counts.forms.keys() != {TOKENISED}:  # which no template has touched
            yield from job.warnings
        cuts_prompts = recipe.max_prompt_tokens and recipe.truncate == "right"
        if plan.counts.cut and cuts_prompts and any(e.has_answer_header for e in job.encoders):
            yield _HEADER_CUT
        if config := self.request.train_config:
            from converters.pipeline.train_config import warnings_on_job

            tokenizer = job.loaded_tokenizer
            yield from warnings_on_job(config, recipe.target, plan, tokenizer, is_whole, place)
        else:
            yield from warnings_on_target(self.model, job.templates, plan.settings.layout)
        if plan.samples.table["is_splittable"].any():
            yield from chat_stop_warnings(job.settings, job.loaded_tokenizer)
        yield from notices_of(plan)
        if is_whole:
            yield from of_mix(plan)
