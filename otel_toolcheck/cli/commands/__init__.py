"""The commands. Each module has register(app), and each command is listed in cli/groups.py.

Heavy imports go inside the command's function, so that `toolcheck --help` starts quickly.
"""
