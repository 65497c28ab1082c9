"""The ways to run a model: our kernel, torch, CUDA graphs, transformers, or a server."""
