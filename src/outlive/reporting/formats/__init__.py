"""Tables as files. Each writer takes titled tables and a path, and keeps text as text."""
