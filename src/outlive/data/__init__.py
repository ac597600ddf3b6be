"""From a file to a table to checked arrays. Input is checked once, here."""
