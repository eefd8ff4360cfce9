"""``genesieve predict``."""

COMMANDS = ()
