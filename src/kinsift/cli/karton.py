"""`kinsift karton`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from kinsift.cli import options as opt
from kinsift.cli.reading import with_reading_options
from kinsift.cli.remembering import opened_for_discovery
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions


@with_reading_options
def karton(
    model_path: opt.ModelPath,
    config_file: Annotated[Path | None, typer.Option(help="Karton's settings, besides its usual karton.ini.")] = None,
    identity: Annotated[str | None, typer.Option(help="The service's name. Default: karton.kinsift.")] = None,
    collection: opt.Collection = None,
    *,
    reading: ReadOptions,
) -> None:
    """Work as a Karton service that tags samples with their family or cluster."""
    try:
        from karton.core import Config
        from karton.core.exceptions import InvalidIdentityError
        from redis import RedisError
    except ModuleNotFoundError as error:
        raise SettingError("the consumer needs karton-core: pip install 'kinsift[karton]'") from error
    from kinsift.analysis.service import Service
    from kinsift.integrations.karton import Consumer

    if reading.scheduler:
        raise SettingError("Karton shares out the work itself: start more consumers in place of --scheduler")
    try:
        config = Config(str(config_file) if config_file else None)
    except RuntimeError as error:
        raise SettingError(f"{error}: put it in karton.ini, or give --config-file") from error
    config.load_from_dict({"karton": {"identity": identity}})
    with closing(Service(model_path, reading, opened_for_discovery(model_path, collection))) as service:
        try:
            consumer = Consumer(service, config)
        except (RuntimeError, KeyError, InvalidIdentityError) as error:
            raise SettingError(f"Karton's settings are wrong or incomplete: {error}") from error
        except RedisError as error:
            raise SettingError(f"cannot reach Karton's Redis: {error}") from error
        try:
            consumer.loop()
        except RedisError as error:
            raise SettingError(f"lost Karton's Redis: {error}") from error
