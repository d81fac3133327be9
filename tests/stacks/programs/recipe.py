"""Runs a recipe from the docs, which is its second argument, with the program that its first one names."""

import importlib
import sys

from rooms import book_room, done, get_quote

import otel_toolcheck as toolcheck

ask = importlib.import_module(sys.argv[1]).ask
names = {"toolcheck": toolcheck, "ask": ask, "get_quote": get_quote, "book_room": book_room}
exec(sys.argv[2], names)
done("recipe", names["answer"])
