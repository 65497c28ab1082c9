"""Serves the playground; also the Space's entry point."""

from playground.launch import main

if __name__ == "__main__":
    main()
