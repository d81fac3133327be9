"""One module a command. Each has register(app), and imports what is heavy inside the command."""
