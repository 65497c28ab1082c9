"""A table for each engine: its order of samplers, its defaults, its names and its requests."""

from engine.errors import DecodingError, look_up
from engine.interop.engines import exllama, kobold, llama_cpp, mlx, servers, transformers, webui
from engine.interop.settings import squeezed

ENGINES = {
    "transformers": transformers.TRANSFORMERS,
    "llama.cpp": llama_cpp.LLAMA_CPP,
    "vllm": servers.VLLM,
    "ollama": llama_cpp.OLLAMA,
    "sglang": servers.SGLANG,
    "exllamav2": exllama.EXLLAMAV2,
    "tabbyapi": exllama.TABBYAPI,
    "tensorrt-llm": servers.TENSORRT_LLM,
    "koboldcpp": kobold.KOBOLDCPP,
    "text-generation-webui": webui.WEBUI,
    "mlx-lm": mlx.MLX_LM,
    "lm-studio": llama_cpp.LM_STUDIO,
}
# Among engines that suit a text equally well, the first of these is assumed. vLLM leads because
# it adds no default of its own.
ASSUMED_FIRST = ("vllm", "llama.cpp", "transformers", "ollama", "text-generation-webui")
_NOT_ENGINES = {
    "openai": 'OpenAI does not publish how it samples. Use "vllm", which takes its request bodies.',
    "sillytavern": (
        "SillyTavern samples nothing itself. Choose the backend that it talks to, such as "
        '"text-generation-webui", "koboldcpp" or "llama.cpp".'
    ),
}


def key_of(engine: object) -> str:
    """The key in `ENGINES` for an engine's key or title, in any letter case."""
    name = squeezed(engine) if isinstance(engine, str) else ""
    if name in _NOT_ENGINES:
        raise DecodingError(_NOT_ENGINES[name], "engine")
    keys = {squeezed(key): key for key in ENGINES}
    return keys.get(name) or look_up({key: key for key in ENGINES}, engine, "engine")
