"""A row's translation, put together from those of its sentences."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from beamkit.errors import UsageError
from beamkit.formats.columns import Row
from beamkit.formats.results import Outcome
from beamkit.models.info import ModelInfo
from beamkit.models.settings import resolve_settings
from beamkit.params import BeamParams
from beamkit.scoring.rerank import chrf_consensus
from beamkit.tasks.solver import Solver, Solving, finished, text_of
from beamkit.tasks.translate import Translate
from beamkit.tasks.translate.combine import best_combinations
from beamkit.tasks.translate.language_pair import pair_prompt
from beamkit.tasks.translate.sentence import SentenceTranslator, together
from beamkit.text.glossary import Glossary
from beamkit.text.markers import STYLES
from beamkit.text.segments import Segments
from beamkit.text.spans import Span, blanked, find_spans
from beamkit.text.suspect import has_odd_length, suspicions
from beamkit.types import Hypothesis

# Sentence models leave out parts of a longer one, and its translation might pass max_tokens.
LONGEST_SENTENCE_TOKENS = 150


class Translator(Solver):
    def __init__(self, task: Translate, info: ModelInfo, params: BeamParams):
        assert not isinstance(task.glossary, os.PathLike), "its file is read first"
        self._task, self._info = task, info
        source, target = task.languages()
        self._language, self._gap = source.code, " " if target.uses_spaces else ""
        pair = pair_prompt(info, source, target, task.template)
        self.params = params.over(pair.params)
        self._prompter = pair.prompter(info, self.params, task.chat_args, task.protect is not False)
        self.notes, self.warnings = pair.notes, pair.warnings
        spec = resolve_settings(info, self.params)
        self._n_best = spec.n_best
        self._mbr = task.rerank == "mbr"
        if self._mbr and spec.beam_width < 2:
            raise UsageError("--rerank mbr chooses among candidates. Raise --beam-width above 1.")
        self._alphabet = self._prompter.alphabet
        self._glossary = Glossary(task.glossary)
        candidates = replace(self.params, n_best=spec.beam_width) if self._mbr else self.params
        self._translate = SentenceTranslator(
            self._prompter,
            candidates,
            spec.n_best,
            spec.beam_width,
            self._glossary,
            next((style for style in STYLES if self._can_read(style.format(1))), STYLES[-1]),
            lru_cache(4096)(self._can_write),
        )

    def _can_read(self, text: str) -> bool:
        return not any(map(self._alphabet.lacks, text))

    def _can_write(self, phrase: str) -> bool:
        try:
            self._info.guides.vocabulary.encode([phrase], "phrase")
        except UsageError:
            return False
        return True

    def _fits(self, sentence: str) -> bool:
        if len(sentence.encode()) < 100:  # tokenizing costs more than the rest of splitting
            return True
        tokens = self._info.encode(sentence, special_tokens=False)
        return len(tokens) <= LONGEST_SENTENCE_TOKENS and self._prompter.fits(sentence)

    def _spans(self, text: str) -> list[Span]:
        """Unless asked, an unsplit row's words reach the model as they are, known or not."""
        if self._task.protect is False:
            return []
        spans = find_spans(text)
        inside_words = self._task.split or bool(self._task.protect)
        lacking = self._alphabet.spans(blanked(text, spans), inside_words)
        terms = self._glossary.find(text) if lacking else []
        free = [s for s in lacking if not any(t.start < s.end and s.start < t.end for t in terms)]
        return sorted([*spans, *free])

    def _suspicions(self, source: str, best: Hypothesis) -> Iterator[str]:
        yield from (flags := suspicions(source, best.text))
        if not flags and has_odd_length(source, best.text):
            yield "length_ratio"
        if self._prompter.unknown_id in best.token_ids:
            yield "lost_characters"

    def _row_flags(self, text: str, spans: Sequence[Span], best: str) -> Iterator[str]:
        lacking = sum(
            c.isalpha() for s in spans if s.kind == "symbol" for c in text[s.start : s.end]
        )
        if lacking > sum(map(str.isalpha, blanked(text, spans))):
            yield "untranslated"
        wanted, found = (
            Counter(side[span.start : span.end] for span in find_spans(side))
            for side in (text, best)
        )
        # Beside other words, a span that is there may no longer be found as the same span.
        if any(best.count(span) < wanted[span] for span in wanted - found):
            yield "lost_placeholder"

    def solve(self, row: Row) -> Solving:
        text = text_of(row)
        segments = Segments(text, spans := self._spans(text))
        if self._task.split:
            segments.split(self._language, self._fits)
        else:
            segments.keep_whole()
        if not segments.parts:  # a model would invent something
            return Outcome(text, flags=tuple(self._row_flags(text, spans, text)))
        sentences = segments.sentences()
        done = yield from together(
            [self._translate(text[a:b], segments.spans_in(a, b)) for a, b in segments.parts]
        )
        lists = [found for found, _ in done]
        flags = [flag for _, own in done for flag in own] + ["cut_sentence"] * segments.cut_sentence
        merits = [
            chrf_consensus([one.text for one in found]) if self._mbr else [h.score for h in found]
            for found in lists
        ]
        for source, found, own in zip(sentences.parts, lists, merits, strict=True):
            flags += self._suspicions(source, found[own.index(max(own))])
        nbest = best_combinations(
            lists, self._n_best, lambda parts: sentences.join(parts, self._gap), merits
        )
        return finished(nbest, [*flags, *self._row_flags(text, spans, nbest[0].text)])
