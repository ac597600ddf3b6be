"""The readers behind `ol.read`: bytes to cells, cells to a table, text to numbers and levels."""
