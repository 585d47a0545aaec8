"""One file for each command of `rmab`, named after it and holding a function `command`.

These files import the library inside `command`, so that `rmab --help` stays quick.
"""
