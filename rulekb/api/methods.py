"""Maps the name and settings of a method to its learner. Only the selected learner is imported."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from rulekb.errors import OptionError
from rulekb.learners.options import AQOptions, GreenspanOptions, ItruleOptions, TextralOptions
from rulekb.names import join_alternatives
from rulekb.prediction.inputs import drop_defaults

if TYPE_CHECKING:
    from rulekb.model.training import TrainingResult

    Learner = Callable[..., TrainingResult]
    """Takes examples or images, and keywords `max_conditions`, `seed`, `keep` and `progress`."""

DEFAULT_METHOD = "boosting"
METHODS = (DEFAULT_METHOD, "aq", "itrule")
PRESETS = {"greenspan": "itrule", "textral": "aq"}
"""The published image systems, each with the method that it uses."""

_AQ_SETTINGS = {field.name for field in fields(AQOptions)}
_GREENSPAN_SETTINGS = {field.name for field in fields(GreenspanOptions)}
_SETTINGS_BY_LEARNER = {
    DEFAULT_METHOD: {"rotation", "crisp", "raises", "lowers"},
    "aq": _AQ_SETTINGS,
    "itrule": _GREENSPAN_SETTINGS,
    "greenspan": _GREENSPAN_SETTINGS,
    "textral": _AQ_SETTINGS | {field.name for field in fields(TextralOptions)} - {"aq"},
}
_IMAGE_ONLY_SETTINGS = {"rotation", "smooth"}
_TABLE_ONLY_SETTINGS = {"raises", "lowers"}
SETTING_NAMES = frozenset[str]().union(*_SETTINGS_BY_LEARNER.values())


def resolve_learner_name(method: str | None, preset: str | None) -> str:
    """Return `preset`, or `method`, or the default method. Raises if either is invalid."""
    if method not in (None, *METHODS):
        raise OptionError(f"`method` must be {join_alternatives(METHODS)}, not {method!r}")
    if preset not in (None, *PRESETS):
        raise OptionError(f"`preset` must be {join_alternatives(PRESETS)}, not {preset!r}")
    if preset and method not in (None, PRESETS[preset]):
        raise OptionError(
            f'{_format_learner(preset)} learns with `method="{PRESETS[preset]}"`; '
            f'leave out `method="{method}"` or the preset'
        )
    return preset or method or DEFAULT_METHOD


def list_settings(learner_name: str) -> set[str]:
    """Return the names of the settings that a method or preset accepts."""
    return _SETTINGS_BY_LEARNER[learner_name]


def learns_covers(method: str | None, preset: str | None) -> bool:
    """Return whether the selected learner produces covers, rather than weighted rules."""
    return resolve_learner_name(method, preset) in ("aq", "textral")


def create_learner(
    method: str | None, preset: str | None, settings: Mapping[str, Any], *, table: bool
) -> Learner:
    """Return the learner for a `table` or for images, with `settings` bound to it.

    A setting that does not apply raises `OptionError`, which says where it does apply.
    """
    learner_name = resolve_learner_name(method, preset)
    settings = drop_defaults(settings)
    for name in settings:
        _check_setting(name, learner_name)
    if table:
        return _create_table_learner(learner_name, settings)
    return _create_image_learner(learner_name, settings)


def _create_table_learner(learner_name: str, settings: Mapping[str, Any]) -> Learner:
    if learner_name in PRESETS:
        methods = join_alternatives(map(_format_learner, METHODS))
        raise OptionError(f"{_format_learner(learner_name)} is for images; a table takes {methods}")
    if image_settings := settings.keys() & _IMAGE_ONLY_SETTINGS:
        raise OptionError(f"`{min(image_settings)}` is for images, not for a table")
    if learner_name == "aq":
        from rulekb.learners.aq.learner import learn_aq

        return partial(learn_aq, options=AQOptions(**settings))
    if learner_name == "itrule":
        from rulekb.learners.itrule import learn_itrule

        return partial(learn_itrule, options=ItruleOptions(**settings))
    from rulekb.learners.tables import learn_table

    return partial(learn_table, **settings)


def _create_image_learner(learner_name: str, settings: Mapping[str, Any]) -> Learner:
    if table_settings := settings.keys() & _TABLE_ONLY_SETTINGS:
        raise OptionError(f"`{min(table_settings)}` is for a table, with `target`")
    if learner_name == "aq":
        from rulekb.learners.aq.learner import learn_aq_images

        return partial(learn_aq_images, options=AQOptions(**settings))
    if learner_name == "itrule":
        from rulekb.learners.greenspan import learn_itrule_images

        return partial(learn_itrule_images, options=GreenspanOptions(**settings))
    if learner_name == "greenspan":
        from rulekb.learners.greenspan import learn_greenspan

        return partial(learn_greenspan, options=GreenspanOptions(**settings))
    if learner_name == "textral":
        from rulekb.learners.textral import learn_textral

        aq_settings = {name: settings[name] for name in settings.keys() & _AQ_SETTINGS}
        level_settings = {name: settings[name] for name in settings.keys() - _AQ_SETTINGS}
        options = TextralOptions(aq=AQOptions(**aq_settings), **level_settings)
        return partial(learn_textral, options=options)
    from rulekb.learners.images.learner import learn_images

    return partial(learn_images, **settings)


def _format_learner(learner_name: str) -> str:
    keyword = "preset" if learner_name in PRESETS else "method"
    return f'`{keyword}="{learner_name}"`'


def _check_setting(name: str, learner_name: str) -> None:
    if name not in _SETTINGS_BY_LEARNER[learner_name]:
        learners = [
            _format_learner(candidate)
            for candidate, setting_names in _SETTINGS_BY_LEARNER.items()
            if name in setting_names
        ]
        advice = f"; it goes with {join_alternatives(learners)}" if learners else ""
        raise OptionError(f"`{name}` does not fit {_format_learner(learner_name)}{advice}")
