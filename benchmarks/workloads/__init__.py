"""What is timed. Each module registers its workloads when imported."""
