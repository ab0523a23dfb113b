"""Everything that decides the features of a recording."""

import copy
import json
import os
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from torchentropy import backends, features
from torchentropy.common.option_names import flag, option
from torchentropy.common.options import WindowingOptions
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.features import Extractor, recipe_checks
from torchentropy.features.recipe_files import is_recipe_file, read_recipe


class _Config(dict[str, Any]):
    """An extractor's config, which keeps the extractor through `dataclasses.replace`."""

    module: Extractor | None = None

    @classmethod
    def of(cls, extractor: Extractor | dict[str, Any]) -> "_Config":
        module = extractor if isinstance(extractor, Extractor) else None
        config = cls(json.loads(json.dumps(module.to_config() if module else extractor)))
        config.module = module
        return config


@dataclass(frozen=True)
class _ExtractorField:
    """Puts `extractor` first in `Settings`: a dataclass begins with its last base's fields."""

    extractor: Any


@dataclass(frozen=True)
class Settings(Windowing, _ExtractorField):
    """How recordings become features. Rows made with equal settings are comparable.

    Args:
        extractor: An `Extractor`, or the result of its `to_config()`, which this field holds.
        window: Samples in a window, after any resampling.
        hop: Samples between the starts of windows. None becomes `window`.
        channels: Names or positions. None takes each recording's signals.
        rate: The sampling rate, in Hz, of files that state none.
        resample: The rate, in Hz, to bring every recording to.
        band: The frequency, in Hz, above which every recording is cut off. None chooses one if
            recordings of different rates are resampled, so that no filter's edge tells them apart.
            0 never does.

    Raises:
        ValueError: A count, a rate or the band is out of range.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.extractor, _Config):
            object.__setattr__(self, "extractor", _Config.of(self.extractor))

    @property
    def windowing(self) -> Windowing:
        """The settings without the extractor, which a reader process can take without torch."""
        return Windowing.pick(vars(self))

    @property
    def module(self) -> Extractor:
        """The `Extractor`: the one that was given, or else built once from its config."""
        if self.extractor.module is None:
            self.extractor.module = Extractor.from_config(self.extractor)
        return self.extractor.module

    def to_config(self) -> dict[str, Any]:
        """Turn the settings into plain values.

        Returns:
            A dict of the fields, equal to what a JSON file of it gives back.
        """
        return json.loads(json.dumps({"extractor": self.extractor} | asdict(self.windowing)))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Settings":
        """Build settings from plain values.

        Args:
            config: What `to_config` returned.

        Returns:
            Settings equal to those that gave it.
        """
        return cls(**config)

    def differences(self, other: "Settings") -> list[str]:
        """Name the fields in which other settings differ from these.

        Args:
            other: The settings to compare with. A band of None in them matches any.

        Returns:
            The names, in the order of the fields.
        """
        if other.band is None or not (other.band or self.band):
            other = replace(other, band=self.band)
        names = [name for name in Windowing.names() if getattr(self, name) != getattr(other, name)]
        if recipe_checks.differences(self.extractor, other.extractor):
            return ["extractor", *names]
        return names

    def option(self, name: str) -> str:
        """Spell a setting as the command line does.

        Args:
            name: A field's name.

        Returns:
            The flag and its value, with no quotes, such as "--window 2048".
        """
        return _spelt(self, name, _unquoted_flag)


def setting_words(settings: Settings, name: str) -> str:
    """Spell a setting for a message, as a keyword or a flag by the interface in use."""
    return _spelt(settings, name, option)


def _spelt(settings: Settings, name: str, spell: Callable[[str, Any], str]) -> str:
    value = getattr(settings, name)
    if name == "extractor":
        return spell("preset", value["name"]) if value.get("name") else "an extractor with no name"
    if value is None:
        return f"no {spell(name, None)}"
    return spell(name, value)


def _unquoted_flag(name: str, value: Any) -> str:
    return " ".join(shlex.split(flag(name, value)))


#: A preset's name, a recipe's JSON file, or the thing itself.
Preset = str | os.PathLike[str] | Extractor | Settings


def check_unedited(settings: Settings) -> None:
    """Refuse settings whose user's classes no longer give the values that their config holds."""
    if not recipe_checks.has_probes(settings.extractor):
        return
    now = Settings(settings.module).extractor
    if found := recipe_checks.differences(settings.extractor, now):
        raise ValueError(
            f"your own code has changed since these settings were made: {'; '.join(found)}; "
            "restore that code, or extract and train again"
        )


def with_config_of(settings: Settings, stored: Settings) -> Settings:
    """Return settings that compute as `settings` do, and are saved with the config of `stored`."""
    config = _Config(stored.extractor)
    config.module = settings.module
    return replace(settings, extractor=config)


def with_names_of(settings: Settings, stored: Settings) -> Settings:
    """Return settings that are saved with the column names of `stored`, which computes the same."""
    config = recipe_checks.with_names_of(settings.extractor, stored.extractor)
    return settings if config == settings.extractor else replace(settings, extractor=config)


def settings_for(
    preset: Preset, backend: str | None = None, windowing: WindowingOptions | None = None
) -> Settings:
    """Return a preset's settings, changed by the back end and the windowing that are given."""
    given = windowing.given() if windowing else {}
    if isinstance(preset, Settings):
        settings = replace(preset, **given)
    elif is_recipe_file(preset):
        settings = Settings(read_recipe(preset), **given)
    else:
        settings = Settings(features.preset(preset) if isinstance(preset, str) else preset, **given)
    if backend is not None:
        module = copy.copy(settings.module)
        module.backend = backends.check_name(backend)
        settings = with_config_of(replace(settings, extractor=module), settings)
    return settings
