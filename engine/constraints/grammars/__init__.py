"""Reading GBNF and Lark, and parsing a text by them one character at a time.

These modules also run in the child process, so they import neither numpy nor pydantic.
"""
