"""Reports and exports, made from results. No statistics."""
