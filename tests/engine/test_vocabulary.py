import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers
from transformers import GemmaTokenizer, PreTrainedTokenizerFast

from engine.vocabulary import Vocabulary, visible
from tests import tiny


@pytest.fixture(scope="module")
def sentencepiece():
    """In the style of Llama 2: ▁ for a space, and a token for each byte to fall back on."""
    names = ["<unk>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "é", "▁a"]
    ids = {name: id for id, name in enumerate(names)}
    backend = Tokenizer(models.BPE(ids, [("▁", "a")], unk_token="<unk>", byte_fallback=True))
    backend.normalizer = normalizers.Replace(" ", "▁")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return Vocabulary(PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>"))


@given(text=st.text(st.characters(codec="utf-8", exclude_characters="▁")))
def test_the_bytes_of_a_texts_tokens_are_the_text(vocabulary, sentencepiece, text):
    for each in (vocabulary, sentencepiece):
        assert each.written(each.encode(text)) == text.encode()


def test_each_part_of_a_character_reports_its_own_byte(vocabulary, sentencepiece):
    for each in (vocabulary, sentencepiece):
        pieces = [each.piece(token) for token in each.encode("😊")]
        assert [list(piece.data) for piece in pieces] == [[240], [159], [152], [138]]
        assert pieces[0].label == "‹F0›"


def test_sentencepiece_keeps_a_leading_space_and_prefers_whole_tokens(sentencepiece):
    assert sentencepiece.bytes_of(sentencepiece.encode(" a")[0]) == b" a"
    assert sentencepiece.spell("a") == sentencepiece.encode("a")


def test_a_special_token_has_a_name_and_writes_nothing(vocabulary):
    assert vocabulary.piece(tiny.END).label == "<|im_end|>"
    assert vocabulary.piece(tiny.END).special
    assert vocabulary.written([tiny.END]) == b""


def test_an_added_token_is_its_own_text():
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["  café"])
    assert Vocabulary(tokenizer).written([tiny.WIDTH]) == "  café".encode()


def test_a_logit_past_the_tokenizer_has_no_bytes(vocabulary):
    assert vocabulary.piece(tiny.WIDTH + 3).label == "‹empty›"


def test_another_decoder_is_read_in_context():
    backend = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "play": 2, "##ing": 3}))
    backend.decoder = decoders.WordPiece()
    assert Vocabulary(PreTrainedTokenizerFast(tokenizer_object=backend)).written([2, 3]) == (
        b" playing"
    )


@pytest.mark.parametrize(
    ("data", "label"),
    [
        (b" a\n\t", "·a↵⇥"),
        ("é\u200b\u00a0".encode(), "é‹U+200B›‹U+00A0›"),
        (b"\x00x\xe6\xad", "‹U+0000›x‹E6›‹AD›"),
    ],
)
def test_labels_show_what_cannot_be_seen(data, label):
    assert visible(data) == label


def test_a_run_of_spaces_that_was_added_in_sentencepieces_spelling_is_spaces(sentencepiece):
    tokenizer = copy.deepcopy(sentencepiece.tokenizer)
    tokenizer.add_tokens(["▁▁▁▁"])  # as in Gemma
    vocabulary = Vocabulary(tokenizer)
    assert vocabulary.written([len(vocabulary) - 1]) == b"    "


def test_gemmas_tokenizer_writes_an_indented_line_as_it_was():
    names = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", "a", "\n", "▁▁", "▁▁▁▁"]
    merges = [("▁", "▁"), ("▁▁", "▁▁")]
    tokenizer = GemmaTokenizer(vocab={name: id for id, name in enumerate(names)}, merges=merges)
    tokenizer.add_tokens(["▁▁", "▁▁▁▁"])
    vocabulary = Vocabulary(tokenizer)
    assert vocabulary.encode("a\n    a") == [6, 7, 9, 6]
    assert vocabulary.written([6, 7, 9, 6]) == b"a\n    a"


def test_a_text_that_follows_a_prompt_gets_no_space_before_it(sentencepiece):
    tokenizer = copy.deepcopy(sentencepiece.tokenizer)
    spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence(spaces)
    vocabulary = Vocabulary(tokenizer)
    assert vocabulary.written(vocabulary.encode("a a")) == b" a a"
    for text in ("a a", " a"):
        assert vocabulary.written(vocabulary.continuation(text)) == text.encode()
