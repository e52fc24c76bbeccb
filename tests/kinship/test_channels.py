import re
from dataclasses import replace
from pathlib import Path

import compiled
import numpy as np
import pytest

import kinsift
from kinsift.errors import ModelError, OutdatedModelWarning
from kinsift.features.hashing import hash_texts
from kinsift.kinship import program_tokens
from kinsift.kinship.channels.channel import Channel, ChannelWeight
from kinsift.kinship.channels.table import CHANNELS, by_name
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.kinship.token_sets import CHANNEL_SHIFT, MOST_CHANNELS
from kinsift.programs.read import read_program

FAMILIES = ("alder", "birch", "cedar")


def backwards(parts):
    return hash_texts([text[::-1] for text in parts.program.strings]), np.arange(len(parts.program.strings))


LAST = Channel(
    name="backwards", number=MOST_CHANNELS - 1, view="strings", source="string", find=backwards,
    weight=ChannelWeight(0.9, 1.0),
)  # fmt: skip


def built(family, release):
    """Read here, since a worker's table lacks what a test has added."""
    return read_program(compiled.program(family, release).read_bytes())


def trained():
    return kinsift.OpenSetClassifier().fit([built(family, 0) for family in FAMILIES], FAMILIES)


def score(model):
    return model.novelty_score([built("alder", 2)])[0]


def channels_held(model):
    return set((model.model_.references.x.indices >> CHANNEL_SHIFT).tolist())


def test_a_line_in_the_table_is_all_that_a_new_channel_needs_and_older_models_go_on(monkeypatch, tmp_path):
    (older := trained()).save(tmp_path / "older")
    before = score(older)
    monkeypatch.setitem(CHANNELS, LAST.name, LAST)
    trained().save(tmp_path / "newer")
    assert score(kinsift.load(tmp_path / "newer")) < before
    assert score(kinsift.load(tmp_path / "older")) == before
    monkeypatch.undo()
    with pytest.raises(ModelError, match="'backwards' is newer"):
        kinsift.load(tmp_path / "newer")


def test_a_channel_without_a_weight_or_with_a_taken_number_is_refused():
    with pytest.raises(TypeError, match="weight"):
        Channel(name="light", number=20, view="strings", source="string", find=backwards)
    with pytest.raises(ValueError, match="strength"):
        ChannelWeight(0, 1)
    with pytest.raises(ValueError, match="share"):
        by_name(*CHANNELS.values(), replace(LAST, number=0))
    with pytest.raises(ValueError, match="runs from 0"):
        by_name(replace(LAST, number=MOST_CHANNELS))
    with pytest.raises(ModelError, match="no weight for the tokens of channel 100"):
        trained().model_.recognizer.similarity.check_weighs(np.array([100 << CHANNEL_SHIFT]))


@pytest.mark.parametrize("revised", ["words", "function codes"])
def test_a_model_drops_a_channel_whose_version_or_encoder_has_changed(revised, monkeypatch, tmp_path):
    (model := trained()).save(tmp_path / "model")
    if revised == "words":
        monkeypatch.setitem(CHANNELS, revised, replace(CHANNELS[revised], version=2))
    else:
        monkeypatch.setattr(program_tokens, "encoder_version", lambda: "another")
    with pytest.warns(OutdatedModelWarning):
        opened = kinsift.load(tmp_path / "model")
    assert channels_held(model) - channels_held(opened) == {CHANNELS[revised].number}
    assert opened.predict([compiled.program("alder", 1)]).tolist() == ["alder"]


@pytest.mark.parametrize(
    ("channel", "setting", "value"),
    [
        ("functions", "shortest_function", 60),
        ("instruction pairs", "sampling", 8),
        ("words", "shortest_word", 7),
        ("number runs", "length", 2),
        ("flow steps", "largest_passed", 1 << 17),
        ("function prints", "fewest_facts", 12),
        ("function codes", "peaks", 4),
    ],
)
def test_tokens_follow_the_settings_that_the_model_holds(channel, setting, value):
    programs, altered = [read_program(compiled.program("alder", 0).read_bytes())], ProgramTokens()
    altered.channels[channel].finder[setting] = value
    differing = np.setxor1d(altered.transform(programs).indices, ProgramTokens().transform(programs).indices)
    assert CHANNELS[channel].number in differing >> CHANNEL_SHIFT


def test_the_library_has_no_word_of_programs():
    words = re.compile(r"program|opcode|\bstrings\b|\bimports\b(?! none)", re.IGNORECASE)
    files = Path(kinsift.__file__).with_name("openset").rglob("*.py")
    assert [file.name for file in files if words.search(file.read_text())] == []
