"""``genesieve design``."""

COMMANDS = ()
