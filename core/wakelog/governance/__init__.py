"""What acts on a run as well as recording it: the retry guard, budgets, stops and pauses."""
