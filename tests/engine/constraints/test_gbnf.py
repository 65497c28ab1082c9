"""GBNF means what it means in llama.cpp."""

import ctypes
import random
from pathlib import Path

import pytest
import xgrammar

from engine import DecodingError
from engine.constraints import Automaton, Constraint, Earley
from engine.constraints.tasks.derivations import by_gbnf
from tests.engine.constraints.grammars import languages, random_gbnf, texts
from tests.llama_cpp import program

TEXTS = texts("abé", 4)
ARITHMETIC = r"""
root ::= (sum "=" blank value "\n")+
sum ::= value ([-+*/] value)*   # no precedence
value ::= number | "(" blank sum ")" blank
number ::= [0-9]+ blank
blank ::= [ \t\n]*
"""


def rule(text):
    return Constraint.parse({"type": "grammar", "syntax": "gbnf", "text": text})


def accepted(language):
    return [text for text in TEXTS if language.may_stop(text.encode())]


@pytest.mark.parametrize("seed", range(4))
def test_random_grammars_agree_with_xgrammar_and_with_the_final_check(seed):
    chance, compared = random.Random(seed), 0
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    for _ in range(40):
        text = random_gbnf(chance)
        ours, _ = languages(text, "gbnf")
        derived = [
            each for each, fault in zip(TEXTS, by_gbnf(TEXTS, text), strict=True) if not fault
        ]
        assert ours or not derived, text
        for language in ours:
            assert accepted(language) == derived, text
        dialect = text.replace(".", r"[\u0000-\U0010FFFF]")  # xgrammar has no dot
        matcher = xgrammar.GrammarMatcher(
            compiler.compile_grammar(dialect), terminate_without_stop_token=True
        )
        for each in TEXTS:
            matcher.reset()
            passes = matcher.accept_string(each) and matcher.is_completed()
            assert passes == (each in derived), (text, each)
        compared += bool(derived)
    assert compared > 20


class LlamaCpp:
    """The grammar code of llama.cpp's own library, which has no C interface without a model."""

    def __init__(self):
        folder = Path(program("llama-server")).resolve().parents[1] / "lib"
        library, pointer = ctypes.CDLL(str(folder / "libllama.so")), ctypes.c_void_p
        self.start = library._Z23llama_grammar_init_implPK11llama_vocabPKcS3_bPS3_mPKim
        self.accept = library._Z20llama_grammar_acceptP13llama_grammarj
        self.stacks = library._Z24llama_grammar_get_stacksP13llama_grammar
        self.free = library._Z23llama_grammar_free_implP13llama_grammar
        self.start.restype, self.stacks.restype = pointer, ctypes.POINTER(ctypes.c_size_t)

    def accepts(self, grammar, text):
        """None if it refuses the grammar."""
        zero = ctypes.c_size_t(0)
        if not (
            state := self.start(None, grammar.encode(), b"root", False, None, zero, None, zero)
        ):
            return None
        state = ctypes.c_void_p(state)
        for char in text:
            self.accept(state, ord(char))
        # A C++ vector is three pointers. The text is complete if one of the stacks is empty.
        begin, end = self.stacks(state)[:2]
        words = (ctypes.c_size_t * ((end - begin) // 8)).from_address(begin) if begin else []
        is_complete = any(words[at] == words[at + 1] for at in range(0, len(words), 3))
        self.free(state)
        return is_complete


@pytest.mark.slow
def test_random_grammars_agree_with_llama_cpp_itself():
    theirs, chance, compared = LlamaCpp(), random.Random(7), 0
    odd = ['root ::= "a" [] "b"', "root ::= [b-a] | [a-]", 'root ::= "a"+* "b"{ 1 , 2 }']
    odd += ['root ::= "a" |\n "b" |\n', 'root ::= "a"\nroot ::=\n "b" # "a"', 'root ::= "a" "b"{0}']
    for text in [*odd, *(random_gbnf(chance) for _ in range(200))]:
        if theirs.accepts(text, "") is not None:
            expected = [each for each in TEXTS if theirs.accepts(text, each)]
            ours, _ = languages(text, "gbnf")
            assert ours or not expected, text
            assert all(accepted(language) == expected for language in ours), text
            compared += 1
    assert compared > 60


def test_white_space_may_end_a_number_and_also_the_line():
    grammar = rule(ARITHMETIC)
    assert isinstance(grammar.compiled().language, Earley)
    assert grammar.compiled().warnings == ()
    samples = ["2+3=5\n", "(2 +3)*4= 20\n\n1=1\n", "2+3=5", "2+=5\n"]
    assert [grammar.check(text).accepted for text in samples] == [True, True, False, False]
    assert [each.status for each in grammar.validity(samples)] == ["valid"] * 2 + ["invalid"] * 2


def test_a_grammar_without_recursion_has_an_automaton():
    language = rule('root ::= line "."\nline ::= [^\\n]+').compiled().language
    assert isinstance(language, Automaton)
    assert language.check("Lo. 五.").accepted


def test_a_recursive_grammar_names_the_rules_that_the_text_is_inside():
    language = rule(ARITHMETIC).compiled().language
    assert language.rules_around(b"(1") == [["root", "sum", "value", "sum", "value", "number"]]
    assert language.rules_around(b"(1)=") == [["root"]]
    assert language.rules_around(b"1=2\n") == [["root"], ["root", "value", "number", "blank"]]
    assert language.sources["number"] == "[0-9]+ blank"


def test_recursion_on_the_right_does_not_deepen_the_parse():
    grammar = rule('root ::= "a" rest?\nrest ::= "," root')
    text = "a," * 20_000 + "a"
    assert grammar.check(text).accepted
    assert grammar.validity([text[-2001:]])[0].status == "valid"
    assert len(grammar.compiled().language.rules_around(text.encode())[0]) <= 2


@pytest.mark.parametrize(
    ("text", "passes", "warning"),
    [
        ('root ::= root "a" | "b"', "baa", "root is recursive on the left"),
        ('root ::= my_word\nmy_word ::= "a"', "a", "my_word has an underscore"),
        ('root ::= "a"\n  | "b"', "b", "root has a line that starts with |"),
        ('root ::= "a"\nroot ::= "b"', "b", "root is defined twice"),
        ("root ::= [a]{0,2500}", "a" * 2500, "root has a count of 2,000 or more"),
        ('root ::= [^] "!"', "a!", "root has [^]"),
    ],
    ids=lambda each: each[:20],
)
def test_what_llama_cpp_would_not_take_is_read_with_a_warning(text, passes, warning):
    grammar = rule(text)
    assert grammar.check(passes).accepted
    assert grammar.validity([passes])[0].status == "valid"
    assert warning in " ".join(grammar.compiled().warnings)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('root ::= a\na ::= b\nb ::= ("x"', "line 3, column 7: This bracket is never closed"),
        ('\ufeff\r\n```gbnf\r\n\r\nroot ::= "é" nope\r\n```', "line 4, column 14: The rule nope"),
        ('root ::= "a\\q"', r"line 1, column 12: GBNF has no escape \q"),
        ("root ::= \"a\" 'b'", 'line 1, column 14: "\'" cannot stand here'),
        ('root ::= "a"\n  "b"', "line 2, column 3: Expected the name of a rule"),
        ('root ::= "a"{,2}', "line 1, column 13: A count is written"),
        ('root ::= "a"{3,2}', "line 1, column 13: This count runs backwards"),
        ("root ::= <think>", "line 1, column 10: A grammar cannot name a token"),
        ('root ::= "\\u00e"', r"line 1, column 11: \u needs 4 hexadecimal digits"),
        ('root ::= a\na ::= "x\nb ::= "y"', "line 2, column 7: This quotation mark is not closed"),
        ("root ::= [z-a]", "No text can match it. The rule root has the range z-a"),
        ('root\u00a0::= "a"', "line 1, column 5: The invisible character U+00A0"),
        ('top ::= "a"', "no rule named root"),
        ('root ::= "a" root', "No text can match it"),
        ('start: "a"', "Set the syntax to lark"),
        ('root ::= ("abc"{1000}){1000}', "root takes it past the limit of 200,000 edges"),
    ],
)
def test_a_fault_is_named_at_the_place_where_it_was_typed(text, said):
    with pytest.raises(DecodingError) as caught:
        rule(text).compiled()
    assert said in str(caught.value)
    assert caught.value.field == "constraint.text"
