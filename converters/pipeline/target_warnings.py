"""Whether the target suits the model, in a conversion that has no `--train-config`."""

from collections.abc import Iterator, Sequence

from converters.core.notices import Notice, warning
from converters.encoding.templates.choice import TemplateSpec
from converters.encoding.vocabularies.model_files import ModelFiles
from converters.layouts.base import Layout
from converters.layouts.targets import ALIGNED, SEQ2SEQ, SHIFTED, trainers_of
from converters.trainers.kinds import SHIFTING_MODEL_TYPES, UNSHIFTING_MODEL_TYPES

_OTHER_TARGET = "Pass --target {}, or your training YAML as --train-config."
_NEEDS_SEQ2SEQ = warning(
    "needs_seq2seq", "{model} is an encoder-decoder model.", f"Pass --target {SEQ2SEQ}."
)
_NO_ENCODER = warning(
    "no_encoder", "{model} is no encoder-decoder model.", _OTHER_TARGET.format(SHIFTED)
)
_NEEDS_SHIFT = warning(
    "needs_shifted_labels",
    "In MindFormers, {model} needs labels that are shifted.",
    _OTHER_TARGET.format(SHIFTED),
)
_SHIFTS_AGAIN = warning(
    "labels_shifted_twice",
    "In MindFormers, {model} would shift these labels again.",
    _OTHER_TARGET.format(ALIGNED),
)


def warnings_on_target(
    model: ModelFiles, templates: Sequence[TemplateSpec], layout: Layout
) -> Iterator[Notice]:
    """Only config.json and a family's name tell which model it is."""
    config = model.json("config.json")
    kind, is_encoder_decoder = str(config.get("model_type")), config.get("is_encoder_decoder")
    # A family may serve other models too, so its name counts only where config.json allows it.
    families = [t.name for t in templates if t.name.startswith(str(config.get("model_type", "")))]
    unshifting = next(filter(UNSHIFTING_MODEL_TYPES.fullmatch, [kind, *families]), None)
    trainers = trainers_of(layout.name)
    if "dpo" in trainers and not is_encoder_decoder:
        return  # pairs have one layout, which TRL takes for any model
    if is_encoder_decoder:
        if "encoder-decoder" not in trainers:
            yield _NEEDS_SEQ2SEQ.filled(model=kind)
    elif "encoder-decoder" in trainers:
        if config:
            yield _NO_ENCODER.filled(model=kind)
    elif unshifting and not layout.labels_shifted:
        yield _NEEDS_SHIFT.filled(model=unshifting)
    elif SHIFTING_MODEL_TYPES.fullmatch(kind) and layout.labels_shifted:
        yield _SHIFTS_AGAIN.filled(model=kind)
