"""Everything that decides the features of a recording."""

import copy
import json
import os
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from torchentropy import backends, features
from torchentropy.data.pipeline.windowing import Windowing
from torchentropy.features import Extractor, recipes
from torchentropy.features.recipe_files import is_recipe_file, read_recipe

WINDOWING_OPTIONS = tuple(field.name for field in fields(Windowing))


class _Config(dict[str, Any]):
    """An extractor's config, which keeps the extractor through `dataclasses.replace`."""

    module: Extractor | None = None


@dataclass(frozen=True)
class Settings:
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
    """

    extractor: Any
    window: int = 2048
    hop: int | None = None
    channels: tuple[str | int, ...] | None = None
    rate: float | None = None
    resample: float | None = None
    band: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.extractor, _Config):
            module = self.extractor if isinstance(self.extractor, Extractor) else None
            config = _Config(
                json.loads(json.dumps(module.to_config() if module else self.extractor))
            )
            config.module = module
            object.__setattr__(self, "extractor", config)
        for name, value in asdict(self.windowing).items():
            object.__setattr__(self, name, value)

    @property
    def windowing(self) -> Windowing:
        """The settings but for the extractor."""
        return Windowing(**{name: getattr(self, name) for name in WINDOWING_OPTIONS})

    @property
    def step(self) -> int:
        """The hop, as a number."""
        return self.window if self.hop is None else self.hop

    @property
    def module(self) -> Extractor:
        """The `Extractor`: the one that was given, or else built once from its config."""
        if self.extractor.module is None:
            self.extractor.module = Extractor.from_config(self.extractor)
        return self.extractor.module

    def to_config(self) -> dict[str, Any]:
        """Plain values, equal to what a JSON file of them gives back."""
        return json.loads(json.dumps({"extractor": self.extractor} | asdict(self.windowing)))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Settings":
        """The inverse of `to_config`."""
        config = {"band": 0.0} | config  # Format 1 has none, and must not be given one.
        return cls(**config)

    def differences(self, other: "Settings") -> list[str]:
        """The names of the settings in which `other` differs. It may leave the band open."""
        if other.band is None or not (other.band or self.band):
            other = replace(other, band=self.band)
        names = [name for name in WINDOWING_OPTIONS if getattr(self, name) != getattr(other, name)]
        if recipes.differences(self.extractor, other.extractor):
            return ["extractor", *names]
        return names

    def option(self, name: str) -> str:
        """A setting as the command line spells it."""
        value = getattr(self, name)
        if name == "extractor":
            return f"--preset {value['name']}" if value.get("name") else "an extractor with no name"
        if value is None:
            return f"no --{name}"
        text = ",".join(map(str, value)) if name == "channels" else repr(value).removesuffix(".0")
        return f"--{name} {text}"


#: A preset's name, a recipe's JSON file, or the thing itself.
Preset = str | os.PathLike[str] | Extractor | Settings


def check_unedited(settings: Settings) -> None:
    """Refuse settings whose user's classes no longer give the values that their config holds."""
    if not recipes.has_probes(settings.extractor):
        return
    now = Settings(settings.module).extractor
    if found := recipes.differences(settings.extractor, now):
        raise ValueError(
            f"your own code has changed since these settings were made: {'; '.join(found)}; "
            "restore that code, or extract and train again"
        )


def with_config_of(settings: Settings, stored: Settings) -> Settings:
    """Settings that compute as `settings` do, and are saved with the config of `stored`."""
    config = _Config(stored.extractor)
    config.module = settings.module
    return replace(settings, extractor=config)


def settings_for(preset: Preset, backend: str | None = None, **options: Any) -> Settings:
    """The settings of a preset, with the options that are not None."""
    if unknown := options.keys() - set(WINDOWING_OPTIONS):
        raise TypeError(f"there is no option {min(unknown)!r}")
    given = {name: value for name, value in options.items() if value is not None}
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
