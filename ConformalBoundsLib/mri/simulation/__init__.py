"""What a scanner would give for a magnitude image: other anatomy, phase, coils and noise."""
