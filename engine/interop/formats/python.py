"""Python code that calls an engine or sends it a request."""

import ast
import re

from engine.errors import DecodingError
from engine.interop.engines import ENGINES
from engine.interop.formats import presets
from engine.interop.formats.calls import SENDERS, CallReader, is_for_an_engine
from engine.interop.formats.literals import ENCODERS, CodeReader
from engine.interop.formats.pasted import Pasted
from engine.interop.settings import usual_name

_LOOKS_LIKE_CODE = re.compile(r"^(from \w[\w.]* import |import \w)|\w\(\s*+\w+=", re.MULTILINE)
_ADDRESS = re.compile(r"(https?://|/)\S*|\S*:\d{2,5}\S*")


def read(text: str) -> Pasted | None:
    """None for text that is not Python, or that neither calls anything nor holds a dict."""
    source = re.sub(r"^(>>>|\.\.\.)( |$)", "", text, flags=re.MULTILINE)
    reader = CodeReader()
    try:
        module = ast.parse(source)
        reader.visit(module)
        return _settings(module, reader)
    except SyntaxError as error:
        if _LOOKS_LIKE_CODE.search(source) and not re.search(r"^\w+:|^FROM ", source, re.MULTILINE):
            place = f" at line {error.lineno}" if error.lineno else ""
            raise DecodingError(f"The Python cannot be read{place}: {error.msg}.") from None
        return None
    except (RecursionError, MemoryError):
        raise DecodingError("The pasted text is nested too deeply.") from None
    except DecodingError:
        raise
    except ValueError:  # a zero byte, or a number that is too long to print
        return None


def _settings(module: ast.Module, reader: CodeReader) -> Pasted | None:
    calls = [call for call in reader.calls if is_for_an_engine(call)]
    objects = [value for value in reader.variables.values() if isinstance(value, dict)]
    if calls:
        pasted = CallReader(calls).pasted
    elif bodies := [each for each in objects if any(usual_name(str(key)) for key in each)]:
        known = CallReader([])
        pasted = presets.read(known.literal_part(bodies[-1]))
        pasted.warnings += known.pasted.warnings
    else:
        return None

    names = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    pasted.signs |= names | {call.name for call in reader.calls}
    pasted.signs |= {name for call in calls if call.name in ENCODERS for name in call.keywords}
    pasted.context = " ".join(
        f"{'.' if call.is_method else ''}{call.name}" for call in reader.calls
    )
    # Code for any engine may import transformers for its tokenizer, so that counts last.
    for key in sorted(ENGINES, key=lambda key: key == "transformers"):
        pattern = ENGINES[key].clues.module
        roots = (name.partition(".")[0] for name in (*reader.modules, *sorted(names)))
        if used := next((root for root in roots if pattern and re.fullmatch(pattern, root)), None):
            if key != "transformers" or not any(
                call.name in (*SENDERS, "create") for call in calls
            ):
                pasted.engine, pasted.evidence = key, f"the code uses {used}"
            break
    texts = (node.value for node in ast.walk(module) if isinstance(node, ast.Constant))
    pasted.sent_to([text for text in texts if isinstance(text, str) and _ADDRESS.fullmatch(text)])
    return pasted
