"""The commands and their options. They import nothing heavy until they run."""
