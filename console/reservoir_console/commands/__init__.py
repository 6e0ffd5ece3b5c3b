"""One module for each family of commands. They import what they need only when they run."""
