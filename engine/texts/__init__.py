"""Reading finished texts: their words, their numbers, their answers and their agreement."""
