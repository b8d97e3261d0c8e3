"""The eight phases of run evidence: recording them, projecting them, and scoring them."""
