"""The page. It uses only the engine's public face."""
