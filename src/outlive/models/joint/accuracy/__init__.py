"""How well joint models predict, landmark by landmark."""
