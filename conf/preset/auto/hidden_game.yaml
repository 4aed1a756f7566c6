# On top of agent=mmd, for a competition with hidden information. Its values are noisy, so it takes small steps.
extends: auto/open_game
agent:
  temperature: {start: 0.2, end: 0.03}
  inertia: 1.0
  epsilon: 0.0
